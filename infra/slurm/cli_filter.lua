-- Shows jobcast's advice at sbatch. It changes nothing, and no failure of it stops a submission.

local folder = debug.getinfo(1, "S").source:match("^@(.*/)") or ""

-- Each sbatch is a new process, so the pause is kept in a file of the user's own.
local function pause_file(mode)
    return io.open((os.getenv("XDG_RUNTIME_DIR") or os.getenv("HOME") or "/nonexistent") .. "/.jobcast-paused", mode)
end

local breaker = {
    get = function()
        local file = pause_file("r")
        local time = file and file:read("*n")
        return file and file:close() and time or 0
    end,
    set = function(time)
        local file = pause_file("w")
        return file and file:write(time) and file:close()
    end,
}

-- Slurm hands a limit over as [D-]HH:MM:SS.
local function seconds_of(limit)
    local days, hours, minutes = (limit or ""):match("^(%d-)%-?(%d%d):(%d%d):%d%d$")
    return minutes and 86400 * (tonumber(days) or 0) + 3600 * hours + 60 * minutes
end

local function script_of(options)
    local path = options["argv"] and options["argv"][1]
    -- Reading a pipe here would take the script away from sbatch.
    local file = path and not path:match("^/dev/") and not path:match("^/proc/") and io.open(path, "rb")
    local text = file and file:seek("set") and file:read(1048576)
    return file and file:close() and text or nil, path and path:match("[^/]*$")
end

local function advise(options)
    if options["type"] ~= "sbatch" or options["parsable"] == "set" or options["quiet"] ~= "0" then
        return
    end
    local jobcast = dofile(folder .. "jobcast.lua")
    local script, file_name = script_of(options)
    local requested_seconds = seconds_of(options["time"])
    local found = jobcast.predict(jobcast.settings(folder), {
        user = os.getenv("USER") or os.getenv("LOGNAME"),
        account = options["account"],
        queue = options["partition"],
        qos = options["qos"],
        name = options["job-name"] or file_name,
        workdir = options["chdir"] or os.getenv("PWD"),
        requested_seconds = requested_seconds,
        interactive = false,
        script = script,
    }, breaker)
    if found then
        io.stderr:write(jobcast.advice(found, requested_seconds), "\n")
    end
end

function slurm_cli_setup_defaults()
    return slurm.SUCCESS
end

function slurm_cli_pre_submit(options)
    pcall(advise, options)
    return slurm.SUCCESS
end

function slurm_cli_post_submit()
    return slurm.SUCCESS
end
