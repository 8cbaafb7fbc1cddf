"""The JSON of sacct and squeue, and what it shares with Slurm's other formats of a record for each job."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from jobcast.ingest.batches import Batch, Record, in_runs, parsed_rows
from jobcast.ingest.logs.queues import as_listing
from jobcast.ingest.logs.slurm.columns import JOB_COLUMNS, SlurmJobs
from jobcast.ingest.logs.slurm.steps import STEP_COLUMNS
from jobcast.ingest.parsing.cells import Cells
from jobcast.ingest.parsing.json_records import has_keys, records_under
from jobcast.ingest.parsing.values import number
from jobcast.ingest.source import Source

# Slurm's "no value" and "infinite" in 32 bits.
_NO_VALUE = 4294967294

# Some releases give these steps' numbers in place of their names.
_STEP_NAMES = {
    str(code - offset): name
    for offset in (0, 2**32)
    for code, name in ((0xFFFFFFFA, "interactive"), (0xFFFFFFFB, "batch"), (0xFFFFFFFC, "extern"))
}


def is_sacct_json(source: Source) -> bool:
    if not has_keys(source, "jobs"):
        return False
    return has_keys(source, "job_id", "submission") or bool(
        re.search(r"openapi\\?/(dbv|slurmdbd)", source.head)
    )


def is_squeue_json(source: Source) -> bool:
    return has_keys(source, "jobs") and has_keys(source, "job_state|last_backfill|Slurm|slurm")


def read_sacct_json(source: Source) -> Iterator[Batch]:
    others: dict[str, Any] = {}
    yield from record_batches(source, records_under(source, "jobs", others), _accounted)
    _check_reply(source, others)


def read_squeue_json(source: Source) -> Iterator[Batch]:
    others: dict[str, Any] = {}
    batches = list(record_batches(source, records_under(source, "jobs", others), _queued))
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


def record_batches(
    source: Source, records: Iterable[Record], parse: Callable[[Any], dict[str, Any]]
) -> Iterator[Batch]:
    jobs = SlurmJobs(source)
    for run in in_runs(records):
        rows = parsed_rows(run, parse)
        owners = np.repeat(np.arange(len(rows)), [len(row.get("steps", ())) for row in rows])
        steps = [step for row in rows for step in row.get("steps", ())]
        cells = Cells.of_records(rows, JOB_COLUMNS)
        yield from jobs.batches(cells, Cells.of_records(steps, STEP_COLUMNS), owners)


def json_number(value: Any) -> Any:
    """From 23.02 on, a number may be wrapped. One that is not set still carries a zero."""
    if isinstance(value, dict):
        value = value.get("number") if value.get("set") and not value.get("infinite") else None
    return None if value in (_NO_VALUE, _NO_VALUE + 1) else value


def _limit_minutes(value: Any) -> Any:
    infinite = value.get("infinite") if isinstance(value, dict) else value == _NO_VALUE + 1
    return "UNLIMITED" if infinite else json_number(value)


def _suspended(start: Any, changed_at: Any, ran_seconds: Any) -> Any:
    """The controller keeps when a job was last suspended or resumed, and how long it had run by then."""
    if not all(isinstance(value, int) for value in (start, changed_at, ran_seconds)):
        return None
    return max(changed_at - start - ran_seconds, 0) if changed_at and start else 0


def _state(value: Any) -> Any:
    """From 23.11 on, a list: the state, then flags. A requeued job's record may be only flagged as such."""
    words = value if isinstance(value, list) else [value]
    return "REQUEUED" if "REQUEUED" in words and words[0] not in ("PENDING", "RUNNING") else words[0]


def _words(value: Any) -> str | None:
    """Of a field that a job can do without, and that may be text or a list of flags."""
    return " ".join(map(str, value)) if isinstance(value, list) else value if isinstance(value, str) else None


def job_ids(raw: Any, array: Any, task: Any, tasks: Any, het: Any, offset: Any) -> dict[str, Any]:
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
    named = job_ids(*ids, het.get("job_id"), het.get("job_offset"))
    return {
        **named,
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
        "timelimitraw": _limit_minutes(time.get("limit")),
        "elapsedraw": json_number(time.get("elapsed")),
        "suspended": json_number(time.get("suspended")),
        "reqcpus": required.get("CPUs"),
        "allocnodes": job.get("allocation_nodes"),
        "reqtres": _tres(tres.get("requested"), "M"),
        "alloctres": _tres(tres.get("allocated"), "M"),
        "totalcpu": _cpu_seconds(time),
        "admincomment": _words((job.get("comment") or {}).get("administrator")),
        "exclusive": _words(job.get("exclusive")),
        "steps": [_step(step, named["jobid"]) for step in job.get("steps") or ()],
    }


def _step(step: Any, job_id: Any) -> dict[str, Any]:
    """The names mislead: `requested` is what was measured going in, and `consumed` what went out."""
    tres, time, nodes = (step.get(name) or {} for name in ("tres", "time", "nodes"))
    going_in, name = tres.get("requested") or {}, (step.get("step") or {}).get("id")
    name = str(name.get("step_id") if isinstance(name, dict) else name).rpartition(".")[2]
    return {
        "jobid": f"{job_id}.{_STEP_NAMES.get(name, name)}",
        **{name: json_number(time.get(name)) or None for name in ("start", "end")},
        "ntasks": json_number((step.get("tasks") or {}).get("count")),
        "nnodes": json_number(nodes.get("count")),
        "nodelist": nodes.get("range"),
        "alloctres": _tres(tres.get("allocated"), "M"),
        "totalcpu": _cpu_seconds(time),
        "tresusageintot": _tres(going_in.get("total")),
        "tresusageinmax": _tres(going_in.get("max")),
        "tresusageinave": _tres(going_in.get("average")),
        "tresusageinmin": _tres(going_in.get("min")),
        "tresusageouttot": _tres((tres.get("consumed") or {}).get("total")),
    }


def _queued(job: Any) -> dict[str, Any]:
    names = "job_id", "array_job_id", "array_task_id", "array_task_string", "het_job_id", "het_job_offset"
    per_cpu, per_node = (json_number(job.get(f"memory_per_{name}")) for name in ("cpu", "node"))
    memory = f"{per_cpu}Mc" if per_cpu else f"{per_node}Mn" if per_node else None
    return {
        **job_ids(*(job.get(name) for name in names)),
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
        "reason": job.get("state_description") or job.get("state_reason"),
        "priority": json_number(job.get("priority")),
        "nodelist": job.get("nodes") or "None assigned",
        "timelimitraw": _limit_minutes(job.get("time_limit")),
        "suspended": _suspended(
            *(json_number(job.get(f"{name}_time")) for name in ("start", "suspend", "pre_sus"))
        ),
        "ncpus": json_number(job.get("cpus")),
        "nnodes": json_number(job.get("node_count")),
        "alloccpus": _allocated_cpus(job.get("job_resources") or {}),
        "reqtres": job.get("tres_req_str"),
        "alloctres": job.get("tres_alloc_str"),
        # Where squeue gave text, a started job's allocation stands in for its request.
        "tresinforce": job.get("tres_alloc_str") or None,
        "gresdetail": ",".join(job.get("gres_detail") or ()) or None,
        **{f"tresper{each}": job.get(f"tres_per_{each}") for each in ("job", "node", "socket", "task")},
        "admincomment": _words(job.get("admin_comment")),
        "mempertres": job.get("memory_per_tres"),
        "ntasks": json_number(job.get("tasks")),
        "socketspernode": _sockets(json_number(job.get("sockets_per_node"))),
        "reqmem": None if "mem=" in (job.get("tres_req_str") or "") else memory,
    }


def _sockets(count: Any) -> Any:
    """Before 23.02, a count that is not set may be "no value" in 16 bits."""
    return None if count == 0xFFFE else count


def _allocated_cpus(resources: Any) -> Any:
    """From 24.05 on, each node lists all its cores, and marks those that the job holds."""
    nodes = resources.get("nodes")
    if count := resources.get("cpus") or resources.get("allocated_cpus") or not isinstance(nodes, dict):
        return None if count is True else count
    sockets = [socket for node in nodes.get("allocation", ()) for socket in node.get("sockets", ())]
    return sum("ALLOCATED" in core["status"] for socket in sockets for core in socket["cores"])
