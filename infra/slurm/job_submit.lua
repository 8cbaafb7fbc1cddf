-- Predicts each job inside slurmctld. The site's own script, if `chain` names one, runs first and alone decides
-- whether a job is accepted: no failure of jobcast's refuses one.

local folder = debug.getinfo(1, "S").source:match("^@(.*/)") or ""
local loaded, jobcast = pcall(dofile, folder .. "jobcast.lua")
-- Not protected: without its settings, the site's own rules would be skipped in silence.
local chain = dofile(folder .. "jobcast_settings.lua").chain
if chain then
    dofile(chain)
end
local site_submit, site_modify = chain and slurm_job_submit, chain and slurm_job_modify
local settings = loaded and jobcast.settings(folder)

local paused_until = 0
local breaker = {
    get = function()
        return paused_until
    end,
    set = function(time)
        paused_until = time
    end,
}

local function given(number)
    return number and number < slurm.NO_VAL and number or nil
end

local function predict(job)
    local minutes = given(job.time_limit)
    local found, cause = jobcast.predict(settings, {
        user = job.user_name,
        account = job.account,
        queue = job.partition,
        qos = job.qos,
        name = job.name,
        workdir = job.work_dir,
        nodes = given(job.min_nodes),
        cpus = given(job.min_cpus),
        requested_seconds = minutes and 60 * minutes,
        interactive = job.script == nil,
        script = job.script,
    }, breaker)
    if not found then
        return cause and slurm.log_info("jobcast: paused for %s s: %s", settings.pause_seconds, cause)
    end
    slurm.log_info("jobcast: a job of user %s %s", job.user_id, jobcast.summary(found))
    if settings.tell_user then
        slurm.log_user("%s", jobcast.advice(found, minutes and 60 * minutes))
    end
    if settings.write_comment then
        job.comment = (job.comment and job.comment .. " " or "") .. "[jobcast: " .. jobcast.summary(found) .. "]"
    end
end

function slurm_job_submit(job, partitions, submitter)
    local verdict = slurm.SUCCESS
    if site_submit then
        verdict = site_submit(job, partitions, submitter)
    end
    if verdict == slurm.SUCCESS and loaded then
        local ok, cause = pcall(predict, job)
        if not ok then
            slurm.log_info("jobcast: %s", tostring(cause))
        end
    end
    return verdict
end

function slurm_job_modify(...)
    if site_modify then
        return site_modify(...)
    end
    return slurm.SUCCESS
end
