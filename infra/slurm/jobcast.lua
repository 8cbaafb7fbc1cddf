-- jobcast's two hooks for Slurm, in Lua 5.1 with LuaSocket. Copy this file into the folder of slurm.conf under the
-- name of the hook that you want. A copy needs no other file.
--
--   cli_filter.lua  shows advice, warnings and the expected start at sbatch, and changes nothing.
--   job_submit.lua  predicts each job inside slurmctld.
--
-- The service can never stop a submission. A call returns within one deadline, and after a failure the service is
-- left alone for a while.

-- Remove the dashes before a setting to change it. These are kept as text, so that a typing error cannot stop sbatch.
local SETTINGS = [[
    -- site = "mycluster",
    -- address = "127.0.0.1",
    -- port = 3000,
    -- deadline_seconds = 0.2,
    -- pause_seconds = 30,

    -- Needed beyond loopback. Use a token of the scope predict, since every user can read this file.
    -- token = "jc_...",

    -- For job_submit.lua only. `chain` names the site's own script, which alone decides whether a job is accepted.
    -- chain = "/etc/slurm/job_submit.site.lua",
    -- tell_user = false,
    -- write_comment = false,
]]

local DEFAULTS = { site = "mycluster", address = "127.0.0.1", port = 3000, deadline_seconds = 0.2, pause_seconds = 30 }
local MAX_SCRIPT_BYTES, SCRIPT_END_BYTES, MAX_ANSWER_BYTES = 262144, 32768, 65536
local MAY_GAIN = ", and may start sooner"

local own_path = debug.getinfo(1, "S").source:match("^@(.*)") or ""

-- The hooks of version 0.1 load a file of this name. After this error they go on without it, and accept jobs.
assert(not own_path:match("/jobcast%.lua$"), "copy jobcast.lua under the name cli_filter.lua or job_submit.lua")

local function text_of(path)
    local file = io.open(path, "rb")
    local text = file and file:read("*a")
    return file and file:close() and text or nil
end

-- A site may keep settings in jobcast_settings.lua. To ignore that file could skip the site's own script in silence.
local function read_settings()
    local path = (own_path:match("^.*/") or "") .. "jobcast_settings.lua"
    local beside = text_of(path) and dofile(path) or {}
    local own = assert((loadstring or load)("return {" .. SETTINGS .. "\n}", "=SETTINGS"))()
    return setmetatable(own, { __index = setmetatable(beside, { __index = DEFAULTS }) })
end

---- Asking the service ----

local function encode(value)
    if type(value) == "string" then
        local escaped = value:gsub('[%c"\\]', function(character)
            return string.format("\\u%04x", character:byte())
        end)
        return '"' .. escaped .. '"'
    elseif type(value) ~= "table" then
        return tostring(value)
    end
    local parts = {}
    for key, item in pairs(value) do
        parts[#parts + 1] = (value[1] and "" or encode(key) .. ":") .. encode(item)
    end
    return (value[1] and "[%s]" or "{%s}"):format(table.concat(parts, ","))
end

local function post(settings, path, body)
    -- A name would be looked up outside the deadline.
    assert(settings.address:match("^[%d.]+$"), "address must be an IPv4 address")
    local socket = require("socket")
    local connection, deadline = assert(socket.tcp()), socket.gettime() + settings.deadline_seconds
    local function in_time(method, ...)
        connection:settimeout(math.max(deadline - socket.gettime(), 0), "t")
        return connection[method](connection, ...)
    end
    local request = table.concat({
        "POST " .. path .. " HTTP/1.0",
        "Host: " .. settings.address,
        "Content-Length: " .. #body .. (settings.token and "\r\nAuthorization: Bearer " .. settings.token or ""),
        "",
        body,
    }, "\r\n")
    local done, cause, answer = in_time("connect", settings.address, settings.port)
    if done then
        done, cause = in_time("send", request)
    end
    if done then
        done, cause, answer = in_time("receive", MAX_ANSWER_BYTES)
    end
    connection:close()
    assert(cause == "closed" and answer, cause or "the answer is too long")
    local status = tonumber(answer:match("^HTTP/%S+ (%d+)"))
    -- 413 and 422 are about this one job, and no reason to stop asking.
    assert(status == 200 or status == 413 or status == 422, "the service answered " .. tostring(status))
    return answer
end

-- Directives open a script, and the command closes it. Only whole lines are kept, so that no character is cut in two.
local function two_ends(script)
    local first = script:sub(1, SCRIPT_END_BYTES):match("^(.*\n)") or ""
    return first .. (script:sub(-SCRIPT_END_BYTES):match("\n(.*)") or "")
end

-- Returns the answer's text, or nil and the cause of a failure. With `sbatch_options`, the answer is a plan.
-- `breaker` has get() and set(time): until when the service is to be left alone.
local function ask(settings, job, breaker, sbatch_options)
    local until_time = breaker.get()
    if until_time > os.time() and until_time <= os.time() + settings.pause_seconds then
        return nil
    end
    if job.script and #job.script > MAX_SCRIPT_BYTES then
        job.script = two_ends(job.script)
    end
    local request = { site = settings.site, jobs = { job }, targets = { "runtime" }, read_directives = true }
    if sbatch_options then
        request.sbatch_options, request.compare_partitions, request.check_partition = sbatch_options, false, false
    end
    local ok, answer = pcall(post, settings, sbatch_options and "/v1/plan" or "/v1/predict", encode(request))
    if not ok then
        breaker.set(os.time() + settings.pause_seconds)
        return nil, answer
    end
    return answer
end

-- The first value of this name. A quote within a JSON string is escaped, so no user's text can pass for a name.
local function value_in(json, name)
    local at = json and select(2, json:find('"' .. name .. '": ?'))
    return at and (json:match("^%b{}", at + 1) or json:match('^"?([%w.+-]+)', at + 1))
end

local function number_in(json, name)
    return tonumber(value_in(json, name) or "")
end

-- Returns { estimate, p90, limit } in seconds, where `limit` is the advice, if there is any. Nil on little evidence.
local function runtime_in(answer)
    local runtime = value_in(answer, "runtime")
    if value_in(runtime, "little_evidence") ~= "false" then
        return nil
    end
    local found = {}
    for _, name in ipairs({ "estimate", "p90", "limit" }) do
        found[name] = number_in(runtime, name)
    end
    return found
end

-- A line for each warning of waste.
local function warnings_in(answer)
    local lines = {}
    for warning in ((answer or ""):match('"waste_warnings": ?(%b[])') or ""):gmatch("%b{}") do
        local message = warning:match('"message": ?"([^"\\%c]+)"')
        lines[#lines + 1] = message and "jobcast: warning: " .. message
    end
    return lines
end

local function duration(seconds)
    local minutes = math.floor(seconds / 60 + 0.5)
    if seconds < 59.5 then
        return string.format("%d s", math.floor(seconds + 0.5))
    elseif minutes < 60 then
        return string.format("%d min", minutes)
    end
    return string.format("%d h %d min", math.floor(minutes / 60), minutes % 60)
end

local function summary(found)
    return string.format("runs %s, likely at most %s", duration(found.estimate), duration(found.p90))
end

-- No more exact than a prediction is.
local function rough(seconds)
    local step = seconds < 1800 and 60 or seconds < 3600 and 300 or seconds < 21600 and 1800 or 3600
    return (duration(step * math.floor(seconds / step + 0.5)):gsub(" 0 min$", ""))
end

-- `gain` says what the advised limit does for the start.
local function advice(found, gain)
    local line = "jobcast: a job like this " .. summary(found) .. "."
    if found.limit then
        line = line .. string.format(" --time=%d should be enough%s.", math.ceil(found.limit / 60), gain)
    end
    return line
end

---- cli_filter.lua ----

-- Each sbatch is a new process, so the pause is kept in a file of the user's own.
local function pause_file(mode)
    return io.open((os.getenv("XDG_RUNTIME_DIR") or os.getenv("HOME") or "/nonexistent") .. "/.jobcast-paused", mode)
end

local file_breaker = {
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
    local text = file and file:seek("set") and file:read(MAX_SCRIPT_BYTES)
    if text and file:read(0) and file:seek("end", -SCRIPT_END_BYTES) then
        text = text .. file:read(SCRIPT_END_BYTES)
    end
    return file and file:close() and text or nil, path and path:match("[^/]*$")
end

-- A job's size may be given on the command line. Slurm has values for these even where they are not given.
local SIZE_OPTIONS = {
    "nodes", "ntasks", "ntasks-per-node", "ntasks-per-gpu", "cpus-per-task", "cpus-per-gpu", "gres", "gpus",
    "gpus-per-node", "gpus-per-task", "mem", "mem-per-cpu", "mem-per-gpu",
}

local function size_of(options)
    local words = {}
    for _, name in ipairs(SIZE_OPTIONS) do
        local value = (options[name] or ""):gsub("^0%?$", "0")
        local is_default = value == "1-0" or (name == "ntasks" and value == "1") or (value == "0" and name ~= "mem")
        if not is_default and #value < 200 and value:match("^%w[%w:/,.=_-]*$") then
            words[#words + 1] = "--" .. name .. "=" .. value
        end
    end
    return table.concat(words, " ")
end

-- Of any other job, the queue of this moment does not tell the start.
local function waits_only_its_turn(options)
    for _, name in ipairs({ "dependency", "reservation", "nodelist", "clusters" }) do
        if (options[name] or "") ~= "" then
            return false
        end
    end
    return options["hold"] ~= "set" and not (options["begin"] or ""):match("%d")
end

-- A plan's own fields come before those of its alternatives. Returns nil where the times are not to be relied on.
local function start_in(plan, subject)
    if value_in(plan, "status") ~= "planned" or value_in(plan, "little_evidence") ~= "false" then
        return nil
    end
    local wait = value_in(plan, "stale") == "false" and value_in(plan, "wait_seconds")
    local likely, late = number_in(wait, "p50"), number_in(wait, "p90")
    if not likely then
        return nil
    end
    local line = "jobcast: " .. subject .. " should start " .. (likely < 60 and "at once" or "in " .. rough(likely))
    return line .. (late >= 60 and rough(late) ~= rough(likely) and ", likely within " .. rough(late) or "") .. "."
end

-- It is shown only once Slurm has accepted the job.
local start_line

local function advise_at_sbatch(options, component)
    -- The components of a heterogeneous job start together, and the plan of the first does not tell when.
    start_line = nil
    if options["type"] ~= "sbatch" or options["parsable"] == "set" or options["quiet"] ~= "0" then
        return
    end
    local script, file_name = script_of(options)
    local size = (component or 0) == 0 and size_of(options) or nil
    local answer = ask(read_settings(), {
        user = os.getenv("USER") or os.getenv("LOGNAME"),
        account = options["account"],
        queue = options["partition"],
        qos = options["qos"],
        name = options["job-name"] or file_name,
        workdir = options["chdir"] or os.getenv("PWD"),
        requested_seconds = seconds_of(options["time"]),
        interactive = false,
        script = script,
    }, file_breaker, size)
    start_line = size and waits_only_its_turn(options) and start_in(answer, options["array"] and "its first task" or "it")
    local found, sooner = runtime_in(answer), start_line and number_in(answer, "sooner_seconds")
    if found then
        local gain = sooner and ", and should start it " .. rough(sooner) .. " sooner" or start_line and ""
        io.stderr:write(advice(found, gain or MAY_GAIN), "\n")
    end
    -- The script gives the size of the first component only.
    for _, line in ipairs(warnings_in(size and answer)) do
        io.stderr:write(line, "\n")
    end
end

function slurm_cli_setup_defaults()
    return slurm.SUCCESS
end

function slurm_cli_pre_submit(options, component)
    pcall(advise_at_sbatch, options, component)
    return slurm.SUCCESS
end

function slurm_cli_post_submit()
    if start_line then
        pcall(io.stderr.write, io.stderr, start_line, "\n")
    end
    return slurm.SUCCESS
end

---- job_submit.lua ----

-- Configless Slurm may load cli_filter.lua from a file with no name, so only this hook is known by its name.
if not own_path:match("job_submit%.lua$") then
    return slurm.SUCCESS
end

-- Not protected: without its settings, the site's own script would be skipped in silence.
local settings = read_settings()

local paused_until = 0
local memory_breaker = {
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

-- The command line may override the script's memory and GPUs.
local function memory_of(job)
    local mebibytes = given(job.min_mem_per_node) and job.min_mem_per_node * (given(job.min_nodes) or 1)
        or given(job.min_mem_per_cpu) and job.min_mem_per_cpu * (given(job.min_cpus) or 1)
    return mebibytes and mebibytes > 0 and mebibytes * 2 ^ 20 or nil
end

local function gpus_of(job)
    local function count(resources)
        return tonumber(((resources or "") .. ","):match("gpu[^,]-[:=](%d+),") or "")
    end
    local on_a_node = count(job.tres_per_node)
    return count(job.tres_per_job) or on_a_node and on_a_node * (given(job.min_nodes) or 1)
end

local function note_prediction(job)
    local minutes = given(job.time_limit)
    local answer, cause = ask(settings, {
        user = job.user_name,
        account = job.account,
        queue = job.partition,
        qos = job.qos,
        name = job.name,
        workdir = job.work_dir,
        nodes = given(job.min_nodes),
        cpus = given(job.min_cpus),
        gpus = gpus_of(job),
        requested_memory_bytes = memory_of(job),
        requested_seconds = minutes and 60 * minutes,
        interactive = job.script == nil,
        script = job.script,
    }, memory_breaker)
    local found = runtime_in(answer)
    local lines = warnings_in(answer)
    if found then
        table.insert(lines, 1, advice(found, MAY_GAIN))
    end
    if settings.tell_user and #lines > 0 then
        slurm.log_user("%s", table.concat(lines, "\n"))
    end
    if not found then
        return cause and slurm.log_info("jobcast: paused for %s s: %s", settings.pause_seconds, cause)
    end
    slurm.log_info("jobcast: a job of user %s %s", job.user_id, summary(found))
    if settings.write_comment then
        job.comment = (job.comment and job.comment .. " " or "") .. "[jobcast: " .. summary(found) .. "]"
    end
end

local function accept()
    return slurm.SUCCESS
end

local policy = { submit = accept, modify = accept }

-- Runs the site's script and takes its two functions. Slurm calls them by name, so ours are put back.
local function load_policy()
    local own_submit, own_modify = slurm_job_submit, slurm_job_modify
    slurm_job_submit, slurm_job_modify = nil, nil
    local loaded, cause = pcall(dofile, settings.chain)
    local submit, modify = slurm_job_submit, slurm_job_modify
    slurm_job_submit, slurm_job_modify = own_submit, own_modify
    if loaded and type(submit) == "function" then
        policy.submit, policy.modify = submit, modify or accept
        return true
    end
    return false, loaded and settings.chain .. " has no function slurm_job_submit" or tostring(cause)
end

-- slurmctld watches only job_submit.lua, so edits to the site's script are noticed here. As in Slurm itself, the
-- last good script stays in use if an edit does not load.
local function current_policy()
    local text = settings.chain and text_of(settings.chain)
    if text ~= policy.text then
        policy.text = text
        local loaded, cause = load_policy()
        if not loaded then
            slurm.log_error("jobcast: the previous script stays in use: %s", cause)
        end
    end
    return policy
end

if settings.chain then
    policy.text = text_of(settings.chain)
    assert(load_policy())
end

function slurm_job_submit(job, partitions, submitter)
    local verdict = current_policy().submit(job, partitions, submitter)
    if verdict == slurm.SUCCESS then
        local ok, cause = pcall(note_prediction, job)
        if not ok then
            slurm.log_info("jobcast: %s", tostring(cause))
        end
    end
    return verdict
end

function slurm_job_modify(...)
    return current_policy().modify(...)
end
