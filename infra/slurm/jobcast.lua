-- Asks the jobcast service about one job, for cli_filter.lua and job_submit.lua. Lua 5.1 with LuaSocket.
-- Whatever happens, a call returns within one deadline, and after a failure the service is left alone for a while.

local jobcast = {}

local DEFAULTS = { address = "127.0.0.1", port = 3000, deadline_seconds = 0.2, pause_seconds = 30 }
local MAX_SCRIPT_BYTES, MAX_ANSWER_BYTES = 262144, 65536

function jobcast.settings(folder)
    return setmetatable(dofile(folder .. "jobcast_settings.lua"), { __index = DEFAULTS })
end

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

local function post(settings, body)
    -- A name would be looked up outside the deadline.
    assert(settings.address:match("^[%d.]+$"), "address must be an IPv4 address")
    local socket = require("socket")
    local connection, deadline = assert(socket.tcp()), socket.gettime() + settings.deadline_seconds
    local function in_time(method, ...)
        connection:settimeout(math.max(deadline - socket.gettime(), 0), "t")
        return connection[method](connection, ...)
    end
    local request = table.concat({
        "POST /v1/predict HTTP/1.0",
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

-- Returns { estimate, p90, limit } in seconds, or nil and the cause.
-- `breaker` has get() and set(time): until when the service is to be left alone.
function jobcast.predict(settings, job, breaker)
    local until_time = breaker.get()
    if until_time > os.time() and until_time <= os.time() + settings.pause_seconds then
        return nil
    end
    if job.script and #job.script > MAX_SCRIPT_BYTES then
        job.script = job.script:sub(1, MAX_SCRIPT_BYTES):match("^(.*\n)")
    end
    local request = { site = settings.site, jobs = { job }, targets = { "runtime" }, read_directives = true }
    local ok, answer = pcall(post, settings, encode(request))
    if not ok then
        breaker.set(os.time() + settings.pause_seconds)
        return nil, answer
    end
    local found = {}
    for _, key in ipairs({ "estimate", "p90", "limit" }) do
        found[key] = tonumber(answer:match('"' .. key .. '": ?([%d.eE+-]+)'))
    end
    found.unsure = answer:find('"little_evidence": ?true') ~= nil
    return found.estimate and found or nil
end

function jobcast.spell(seconds)
    local minutes = math.floor(seconds / 60 + 0.5)
    if seconds < 59.5 then
        return string.format("%d s", math.floor(seconds + 0.5))
    elseif minutes < 60 then
        return string.format("%d min", minutes)
    end
    return string.format("%d h %d min", math.floor(minutes / 60), minutes % 60)
end

function jobcast.summary(found)
    return string.format("runs %s, likely at most %s", jobcast.spell(found.estimate), jobcast.spell(found.p90))
end

function jobcast.advice(found, requested_seconds)
    local line = "jobcast: a job like this " .. jobcast.summary(found) .. "."
    if found.limit and not found.unsure and found.limit < (requested_seconds or math.huge) then
        line = line .. string.format(" --time=%d should be enough, and may start sooner.", math.ceil(found.limit / 60))
    end
    return line
end

return jobcast
