"""Slurm's formats that have a record for each job: JSON from sacct and squeue, scontrol, and jobcomp."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from jobcast.ingest import limits
from jobcast.ingest.batches import Batch, Record, RowError, in_runs, parsed_rows
from jobcast.ingest.logs.queues import as_listing
from jobcast.ingest.logs.slurm.columns import JOB_COLUMNS, STEP_COLUMNS, SlurmJobs
from jobcast.ingest.parsing.cells import Cells
from jobcast.ingest.parsing.json_records import has_keys, records_under
from jobcast.ingest.parsing.states import state_named
from jobcast.ingest.parsing.values import number
from jobcast.ingest.source import Source

# Slurm's "no value" and "infinite" in 32 bits.
_NO_VALUE = 4294967294


def is_sacct_json(source: Source) -> bool:
    if not has_keys(source, "jobs"):
        return False
    return has_keys(source, "job_id", "submission") or bool(
        re.search(r"openapi\\?/(dbv|slurmdbd)", source.head)
    )


def is_squeue_json(source: Source) -> bool:
    return has_keys(source, "jobs") and has_keys(source, "job_state|last_backfill|Slurm|slurm")


def is_key_values(source: Source) -> bool:
    return bool(re.match(r"\s*JobId=\d+ ", source.head))


def read_sacct_json(source: Source) -> Iterator[Batch]:
    others: dict[str, Any] = {}
    yield from _batches(source, records_under(source, "jobs", others), _accounted)
    _check_reply(source, others)


def read_squeue_json(source: Source) -> Iterator[Batch]:
    others: dict[str, Any] = {}
    batches = list(_batches(source, records_under(source, "jobs", others), _queued))
    _check_reply(source, others)
    stamp = json_number(others.get("last_update"))
    return as_listing(batches, source, stamp if isinstance(stamp, int) and stamp > 0 else np.nan)


def _check_reply(source: Source, others: dict[str, Any]) -> None:
    """A failed query has an empty list of jobs too, which must not be taken for an empty queue."""
    if others.get("errors"):
        raise source.error(f"Slurm answered with an error: {str(others['errors'])[:300]}")
    if others.get("jobs") is not True:
        raise source.error(
            "the file has no list of jobs. `jobcast export-command slurm` shows how to export one."
        )


def _batches(
    source: Source, records: Iterable[Record], parse: Callable[[Any], dict[str, Any]]
) -> Iterator[Batch]:
    jobs = SlurmJobs(source)
    for run in in_runs(records):
        rows = parsed_rows(run, parse)
        owners = np.repeat(np.arange(len(rows)), [len(row.get("steps", ())) for row in rows])
        steps = [step for row in rows for step in row.get("steps", ())]
        cells = Cells.of_records(rows, JOB_COLUMNS)
        yield from jobs.batches(cells, Cells.of_records(steps, STEP_COLUMNS), owners, steps_are_rows=False)


def json_number(value: Any) -> Any:
    """From 23.02 on, a number may be wrapped. One that is not set still carries a zero."""
    if isinstance(value, dict):
        value = value.get("number") if value.get("set") and not value.get("infinite") else None
    return None if value in (_NO_VALUE, _NO_VALUE + 1) else value


def _state(value: Any) -> Any:
    """From 23.11 on, a list: the state, then flags. A requeued job's record may be only flagged as such."""
    words = value if isinstance(value, list) else [value]
    return "REQUEUED" if "REQUEUED" in words and words[0] not in ("PENDING", "RUNNING") else words[0]


def _job_id(raw: Any, array: Any, task: Any, tasks: Any, het: Any, offset: Any) -> dict[str, Any]:
    job_id = raw
    if json_number(array) and tasks:
        job_id = f"{json_number(array)}_[{tasks}]"
    elif json_number(array) and json_number(task) is not None:
        job_id = f"{json_number(array)}_{json_number(task)}"
    elif json_number(het):
        job_id = f"{json_number(het)}+{json_number(offset) or 0}"
    return {"jobid": job_id, "jobidraw": raw}


def _tres(entries: Any, memory_unit: str = "") -> str:
    """As sacct would print the list."""
    parts = []
    for entry in entries or ():
        name = f"{entry['type']}/{entry['name']}" if entry.get("name") else entry["type"]
        if (entry.get("count") or 0) >= 0 and entry.get("count") is not None:
            parts.append(f"{name}={entry['count']}{memory_unit if name == 'mem' else ''}")
    return ",".join(parts)


def _cpu_seconds(time: Any) -> str:
    def seconds(name: str) -> float:
        span = time.get(name) or {}
        return number(span.get("seconds") or 0) + number(span.get("microseconds") or 0) / 1e6

    return f"{seconds('total') or seconds('user') + seconds('system'):.6f}"


def _accounted(job: Any) -> dict[str, Any]:
    time, tres, required = job["time"], job.get("tres") or {}, job.get("required") or {}
    array, het, state = job.get("array") or {}, job.get("het") or {}, job.get("state") or {}
    ids = job["job_id"], array.get("job_id"), array.get("task_id"), array.get("task")
    return {
        **_job_id(*ids, het.get("job_id"), het.get("job_offset")),
        **{name: job.get(name) for name in ("user", "account", "partition", "qos", "cluster")},
        **{name: json_number(time.get(name)) or None for name in ("eligible", "start", "end")},
        "submit": json_number(time["submission"]) or None,
        "jobname": job.get("name"),
        "workdir": job.get("working_directory"),
        "submitline": job.get("submit_line"),
        "reservation": (job.get("reservation") or {}).get("name") or None,
        "state": _state(state.get("current")),
        "reason": state.get("reason"),
        "priority": json_number(job.get("priority")),
        "nodelist": job.get("nodes"),
        "timelimitraw": json_number(time.get("limit")),
        "reqcpus": required.get("CPUs"),
        "allocnodes": job.get("allocation_nodes"),
        "reqtres": _tres(tres.get("requested"), "M"),
        "alloctres": _tres(tres.get("allocated"), "M"),
        "totalcpu": _cpu_seconds(time),
        "steps": [_step(step) for step in job.get("steps") or ()],
    }


def _step(step: Any) -> dict[str, Any]:
    """The names mislead: `requested` is what was measured going in, and `consumed` what went out."""
    tres = step.get("tres") or {}
    return {
        "totalcpu": _cpu_seconds(step.get("time") or {}),
        "tresusageintot": _tres((tres.get("requested") or {}).get("total")),
        "tresusageouttot": _tres((tres.get("consumed") or {}).get("total")),
    }


def _queued(job: Any) -> dict[str, Any]:
    names = "job_id", "array_job_id", "array_task_id", "array_task_string", "het_job_id", "het_job_offset"
    per_cpu, per_node = (json_number(job.get(f"memory_per_{name}")) for name in ("cpu", "node"))
    memory = f"{per_cpu}Mc" if per_cpu else f"{per_node}Mn" if per_node else None
    return {
        **_job_id(*(job.get(name) for name in names)),
        **{name: job.get(name) for name in ("account", "partition", "qos", "cluster", "dependency")},
        **{
            name: json_number(job.get(f"{name}_time")) or None
            for name in ("submit", "eligible", "start", "end")
        },
        "user": job.get("user_name") or job.get("user_id"),
        "jobname": job.get("name"),
        "workdir": job.get("current_working_directory"),
        "reservation": job.get("resv_name"),
        "interactive": int(not job["batch_flag"]) if "batch_flag" in job else None,
        "state": _state(job["job_state"]),
        "reason": job.get("state_reason"),
        "priority": json_number(job.get("priority")),
        "nodelist": job.get("nodes") or "None assigned",
        "timelimitraw": json_number(job.get("time_limit")),
        "ncpus": json_number(job.get("cpus")),
        "nnodes": json_number(job.get("node_count")),
        "alloccpus": _allocated_cpus(job.get("job_resources") or {}),
        "reqtres": job.get("tres_req_str"),
        "alloctres": job.get("tres_alloc_str"),
        "reqmem": None if "mem=" in (job.get("tres_req_str") or "") else memory,
    }


def _allocated_cpus(resources: Any) -> Any:
    """From 24.05 on, each node lists all its cores, and marks those that the job holds."""
    nodes = resources.get("nodes")
    if count := resources.get("cpus") or resources.get("allocated_cpus") or not isinstance(nodes, dict):
        return None if count is True else count
    sockets = [socket for node in nodes.get("allocation", ()) for socket in node.get("sockets", ())]
    return sum("ALLOCATED" in core["status"] for socket in sockets for core in socket["cores"])


_KEYS = {
    "jobidraw": "JobId",
    "account": "Account",
    "qos": "QOS",
    "partition": "Partition",
    "state": "JobState",
    "priority": "Priority",
    "reason": "Reason",
    "dependency": "Dependency",
    "nodelist": "NodeList",
    **{name: f"{name.title()}Time" for name in ("submit", "eligible", "start", "end")},
    "ncpus": "NumCPUs|ProcCnt",
    "nnodes": "NumNodes|NodeCnt",
    "cluster": "Cluster",
    "reqtres": "ReqTRES|TRES|Tres",
    "alloctres": "AllocTRES",
    "reservation": "Reservation|ReservationName",
}
_FREE_VALUES = {
    "jobname": re.compile(r"(?s)\s(?:Job)?Name=(.*?)(?:\n +| )(?=UserId=|JobState=|HetJobIdSet=)"),
    "workdir": re.compile(r"(?s)\sWorkDir=(.*?)(?:\s+(?=[A-Z]\w+=)|\s*\Z)"),
}


def read_key_values(source: Source) -> Iterator[Batch]:
    """`scontrol show job`, and the log of jobcomp/filetxt."""
    return _batches(source, _key_value_records(source), _shown)


def _key_value_records(source: Source) -> Iterator[Record]:
    begun, length, lines = 0, 0, list[str]()
    for line_number, line in source.lines():
        if line.startswith("JobId=") or length > limits.LINE_CHARACTERS:
            if lines:
                yield begun, "\n".join(lines), "\n".join(lines)
            length, lines = 0, []
        if lines or line.strip():
            begun, length = begun if lines else line_number, length + len(line) + 1
            lines.append(line)
    if lines and source.growing and "ExitCode=" not in lines[-1]:
        source.next_line = begun
    elif lines:
        yield begun, "\n".join(lines), "\n".join(lines)


def _shown(record: str) -> dict[str, Any]:
    job: dict[str, Any] = {}
    for name, pattern in _FREE_VALUES.items():
        if found := pattern.search(record):
            job[name], record = found[1], f"{record[: found.start()]} {record[found.end() :]}"
    given = dict(reversed(re.findall(r"(?:^|\s)(\w+)=(\S*)", record)))
    if "ExitCode" not in given:
        raise RowError("the record is cut short: it has no ExitCode")
    job |= {
        name: next((given[key] for key in keys.split("|") if key in given), None)
        for name, keys in _KEYS.items()
    }
    task = given.get("ArrayTaskId", "")
    array = given.get("ArrayJobId"), task or None, None if task.isdigit() else task
    job |= _job_id(given["JobId"], *array, given.get("HetJobId"), given.get("HetJobOffset"))
    job["user"] = given.get("UserId", "").partition("(")[0]
    job["nodelist"] = job["nodelist"] or "None assigned"
    job["interactive"] = {"0": 1, "1": 0}.get(given.get("BatchFlag", ""))
    in_log = "ProcCnt" in given
    job["timelimitraw" if in_log else "timelimit"] = given.get("TimeLimit")
    if in_log and state_named(job["state"] or "") == "pending":
        job["state"] = "REQUEUED"
    return job
