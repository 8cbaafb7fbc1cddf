"""PBS Pro, OpenPBS and Torque: the accounting log, and the attributes of a job that qstat shows too."""

import calendar
import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from jobcast.ingest.batches import DELETIONS, Batch, RowError, in_runs, parsed_rows, typed_rows
from jobcast.ingest.logs.pbs_usage import keep_own_energy, used_columns
from jobcast.ingest.logs.queues import scheduler_batch, suspended_seconds
from jobcast.ingest.parsing.durations import duration
from jobcast.ingest.parsing.sizes import size
from jobcast.ingest.parsing.times import local_moment
from jobcast.ingest.parsing.values import is_unknown, number, positive, text
from jobcast.ingest.requests.pbs import RESOURCES, pbs_request
from jobcast.ingest.source import Source

_LINE = re.compile(r"(\d\d)/(\d\d)/(\d{4}) (\d\d):(\d\d):(\d\d);(\w);([^;]*)(?:;(.*))?")
_PAIR = re.compile(r"""(?:^|\s)([\w.-]+)=("[^"]*"(?=\s|$)|'[^']*'(?=\s|$)|\S*(?:\s+(?![\w.-]+=)\S+)*)""")
_ID = re.compile(r"(\d+)(?:\[(\d*)\]|-(\d+))?(\..*)?")
_RESOURCE_KEYS = tuple(f"Resource_List.{name}" for name in RESOURCES)
_LOG_STATES = {"Q": "pending", "S": "running", "R": "requeued", "E": None}
_EXIT_STATES = {0: "completed", -29: "timeout", -28: "timeout", -27: "out_of_memory", -26: "out_of_memory"}
# PBS Pro and OpenPBS have other meanings for these. Only their records have the keys below.
_TORQUE_EXIT_STATES = {-10: "out_of_memory", -11: "timeout", -12: "timeout"}
_NOT_TORQUE = frozenset({"exec_vnode", "run_count", "project", "Resource_List.select"})
_SIGNALLED = 256


def is_accounting_log(source: Source) -> bool:
    return any(_LINE.match(line) for line in source.head_lines[:50])


def read_accounting_log(source: Source) -> Iterator[Batch]:
    ahead, waiting_in = math.nan, dict[str, str]()
    for run in in_runs((place, line, line) for place, line in source.lines() if line.strip()):
        jobs, deletions = [], []
        for row in parsed_rows(run, _logged):
            # The server's clock is local, but a job's record has the same moment as an epoch too.
            event = next((row[name] for name in ("end", "start") if row.get(name, 0) > 0), math.nan)
            ahead = (
                round((row["stamp"] - event) / 900) * 900
                if abs(row.get("stamp", 0) - event) < 54000
                else ahead
            )
            if row.get("source") == DELETIONS:
                moment = (
                    local_moment(row["stamp"], source.timezone) if math.isnan(ahead) else row["stamp"] - ahead
                )
                deletions.append(row | {"moment": moment})
            elif "job_id" in row or "fault" in row:
                jobs.append(row)
            else:
                source.findings.passed_over += 1
        if jobs:
            _follow_moves(jobs, waiting_in)
            yield scheduler_batch(Batch("jobs", keep_own_energy(typed_rows("jobs", jobs), jobs, source)))
        if deletions:
            yield Batch("usage", typed_rows("usage", deletions))


def _follow_moves(jobs: list[dict[str, Any]], waiting_in: dict[str, str]) -> None:
    """A job has a Q record for each queue that it enters, and the last is its queue: the others only route it.

    The store cannot put these records in order, but prefers the one that says more. So the record of a move
    has `allocated_queue` too. `waiting_in` has each waiting job's queue, from the batches before.
    """
    queued: dict[tuple[str, float], list[dict[str, Any]]] = {}
    for job in jobs:
        if "fault" in job or not job["queue"]:
            continue
        job_id, queue = job["job_id"], job["queue"]
        records = queued.setdefault((job_id, job["submit"]), [])
        moved = waiting_in.pop(job_id, queue) != queue or job["queued_later"]
        if job["state"] == "pending":
            waiting_in[job_id] = queue
            records.append(job)
        for record in records:
            record["queue"] = queue
            if moved or job["state"] != "pending":
                record["allocated_queue"] = queue


def _logged(line: str) -> dict[str, Any]:
    """Nothing for a line that says nothing of a job's request or run."""
    if not (found := _LINE.fullmatch(line.strip())):
        raise RowError("the line does not have the form date;type;id;values")
    month, day, year, *clock = map(int, found.groups()[:6])
    kind, job_id = found[7], found[8]
    stamp = calendar.timegm((year, month, day, *clock))
    ids = job_ids(job_id) if kind in (*_LOG_STATES, "D", "A") else None
    if ids is None or "[]" in job_id:
        return {}
    if kind in ("D", "A"):
        return {"source": DELETIONS, "monitor_id": ids["raw_id"], "part": kind, "stamp": stamp}
    given = {
        key: value[1:-1] if value[:1] in "\"'" else value for key, value in _PAIR.findall(found[9] or "")
    }
    # Torque writes some of these with no values, or only the queue.
    if kind != "E" and not given.keys() & {"ctime", "qtime", "start"}:
        return {}
    if kind == "E" and not given.keys() & {"end", "Exit_status"}:
        raise RowError("the record is cut short: it has no end or Exit_status")
    times = {
        name: positive(given.get(key))
        for name, key in (("eligible", "etime"), ("start", "start"), ("end", "end"))
    }
    job = (
        ids
        | times
        | job_columns(given)
        | {"submit": positive(given.get("ctime") or given.get("qtime")), "stamp": stamp}
    )
    job["queued_later"] = positive(given.get("qtime")) > job["submit"]
    suspended = suspended_seconds(job["start"], job["end"], duration(given.get("resources_used.walltime")))
    job["suspended_seconds"] = suspended
    runtime = job["end"] - job["start"] - (suspended if suspended > 0 else 0)
    job["state"] = _LOG_STATES[kind] or outcome(given, job, runtime)
    return job


def job_ids(job_id: str) -> dict[str, Any]:
    if not (found := _ID.fullmatch(job_id)):
        raise RowError.is_not(job_id, "a job id")
    index = found[2] or found[3]
    task = {"array_id": found[1], "array_index": float(index)} if index else {}
    return {"job_id": job_id, "raw_id": job_id.partition(".")[0], **task}


def job_columns(given: Mapping[str, Any]) -> dict[str, Any]:
    exec_host = str(given.get("exec_host") or "")
    held = _cores(exec_host) or float(
        sum(map(int, re.findall(r":ncpus=(\d+)", str(given.get("exec_vnode")))))
    )
    request = _request(tuple(map(given.get, _RESOURCE_KEYS)), held or None)
    hosts = len({part.partition("/")[0] for part in exec_host.split("+") if part})
    memory = size(given.get("resources_used.mem")) or math.nan
    project = given.get("project") if given.get("project") != "_pbs_project_default" else None
    return request | {
        "user": text(
            given.get("user") or given.get("euser") or str(given.get("Job_Owner", "")).partition("@")[0]
        ),
        "account": text(given.get("account") or given.get("Account_Name") or project or given.get("group")),
        "name": text(given.get("jobname") or given.get("Job_Name")),
        "queue": text(given.get("queue")),
        "qos": text(given.get("Resource_List.qos")),
        "reservation": text(given.get("resvID") or given.get("resvname")),
        "dependency": text(re.sub(r"@[^:,]*", "", str(given.get("depend") or ""))),
        "allocated_cpus": held or math.nan,
        "requested_seconds": duration(given.get("Resource_List.walltime")),
        "cpu_seconds": duration(given.get("resources_used.cput")) or math.nan,
        "mem_max_bytes": memory,
        "mem_max_node_bytes": memory if (hosts or request["nodes"]) == 1 else math.nan,
        "hosts": hosts,
        **used_columns(given, request["gpus"]),
    }


@lru_cache(maxsize=4096)
def _request(values: tuple[Any, ...], held_cpus: float | None) -> dict[str, Any]:
    """Most jobs repeat a few requests."""
    resources = {
        name: str(value) for name, value in zip(RESOURCES, values, strict=True) if not is_unknown(value)
    }
    request = pbs_request(resources, held_cpus)
    # A user may write anything in a list of chunks, such as `ppn=all`. The server checks the other values.
    for name in request.unreadable:
        if name not in ("nodes", "select", "nodect"):
            raise RowError.is_not(resources[name], f"a value for {name}")
    return request.columns() | {"cpus": request.cpus or held_cpus}


def _cores(exec_host: str) -> float:
    """`n1/3` is one core, `n1/0*13` is 13 and `n1/0-3,8` is 5."""
    total = 0
    for part in filter(None, exec_host.split("+")):
        slots, star, count = part.rpartition("/")[2].partition("*")
        spans = re.findall(r"(\d+)(?:-(\d+))?", slots) if "/" in part else [("0", "")]
        total += int(count) if star else sum(int(last or first) - int(first) + 1 for first, last in spans)
    return float(total)


def outcome(given: Mapping[str, Any], job: Mapping[str, Any], runtime: float) -> str | None:
    """A job ended by a signal was either at its limit or deleted."""
    status = number(given.get("Exit_status", given.get("exit_status")))
    if math.isnan(status):
        return None if runtime >= 0 else "cancelled"
    if status in _EXIT_STATES:
        return _EXIT_STATES[int(status)]
    if status in _TORQUE_EXIT_STATES and _NOT_TORQUE.isdisjoint(given):
        return _TORQUE_EXIT_STATES[int(status)]
    if (status < 0 or status > _SIGNALLED) and runtime >= job["requested_seconds"]:
        return "timeout"
    return "cancelled" if status in (_SIGNALLED + 9, _SIGNALLED + 15) else "failed"
