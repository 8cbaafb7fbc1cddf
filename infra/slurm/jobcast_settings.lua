-- Settings of cli_filter.lua and job_submit.lua. Keep this file beside them and jobcast.lua.
return {
    site = "mycluster",
    address = "127.0.0.1",
    port = 3000,
    -- Beyond loopback: a token of the scope predict, since every user can read this file.
    -- token = "jc_...",
    deadline_seconds = 0.2,
    pause_seconds = 30,

    -- job_submit.lua alone:
    -- chain = "/etc/slurm/job_submit.site.lua",
    tell_user = false,
    write_comment = false,
}
