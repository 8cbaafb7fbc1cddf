"""PBS Pro, OpenPBS and Torque: the accounting log, and `qstat -f -F json`."""

import calendar
import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from jobcast.ingest.batches import DELETIONS, Batch, Record, RowError, in_runs, parsed_rows, typed_rows
from jobcast.ingest.logs.queues import as_listing, with_tasks_apart, without_forecasts
from jobcast.ingest.parsing.cells import Cells
from jobcast.ingest.parsing.chunks import pbs_chunks
from jobcast.ingest.parsing.durations import duration
from jobcast.ingest.parsing.json_records import Document, has_keys, opens_json
from jobcast.ingest.parsing.sizes import size
from jobcast.ingest.parsing.times import Clock, local_moment
from jobcast.ingest.parsing.values import number, positive, text
from jobcast.ingest.source import Source
from jobcast.jobs import TIME_COLUMNS

_LINE = re.compile(r"(\d\d)/(\d\d)/(\d{4}) (\d\d):(\d\d):(\d\d);(\w);([^;]*);(.*)")
_PAIR = re.compile(r"""(?:^|\s)([\w.-]+)=("[^"]*"(?=\s|$)|'[^']*'(?=\s|$)|\S*(?:\s+(?![\w.-]+=)\S+)*)""")
_ID = re.compile(r"(\d+)(?:\[(\d*)\])?(\..*)?")
_LOG_STATES = {"Q": "pending", "S": "running", "R": "requeued", "E": None}
_QUEUE_STATES = dict.fromkeys("QHWT", "pending") | dict.fromkeys("REBSU", "running") | dict.fromkeys("FXCM")
_EXIT_STATES = {0: "completed", -29: "timeout", -27: "out_of_memory", -26: "out_of_memory"}
_SIGNALLED = 256


def is_accounting_log(source: Source) -> bool:
    return any(_LINE.match(line) for line in source.head_lines[:50])


def is_qstat(source: Source) -> bool:
    return has_keys(source, "pbs_version|pbs_server") or has_keys(source, "Jobs", "job_state")


def read_accounting_log(source: Source) -> Iterator[Batch]:
    ahead = math.nan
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
            yield Batch("jobs", without_forecasts(typed_rows("jobs", jobs)))
        if deletions:
            yield Batch("usage", typed_rows("usage", deletions))


def _logged(line: str) -> dict[str, Any]:
    """Nothing for a line that says nothing of a job's request or run."""
    if not (found := _LINE.fullmatch(line.strip())):
        raise RowError("the line does not have the form date;type;id;values")
    month, day, year, *clock = map(int, found.groups()[:6])
    kind, job_id = found[7], found[8]
    stamp = calendar.timegm((year, month, day, *clock))
    ids = _ids(job_id) if kind in (*_LOG_STATES, "D", "A") else None
    if ids is None or "[]" in job_id:
        return {}
    if kind in ("D", "A"):
        return {"source": DELETIONS, "monitor_id": ids["raw_id"], "part": kind, "stamp": stamp}
    given = {key: value[1:-1] if value[:1] in "\"'" else value for key, value in _PAIR.findall(found[9])}
    if kind == "Q" and "ctime" not in given:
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
        | _job(given)
        | {"submit": positive(given.get("ctime") or given.get("qtime")), "stamp": stamp}
    )
    job["state"] = _LOG_STATES[kind] or _outcome(given, job, job["end"] - job["start"])
    return job


def _ids(job_id: str) -> dict[str, Any]:
    if not (found := _ID.fullmatch(job_id)):
        raise RowError.is_not(job_id, "a job id")
    task = {"array_id": found[1], "array_index": float(found[2])} if found[2] else {}
    return {"job_id": job_id, "raw_id": job_id.partition(".")[0], **task}


def _job(given: Mapping[str, Any]) -> dict[str, Any]:
    def asked(name: str) -> Any:
        return given.get(f"Resource_List.{name}")

    # Torque's `nodes=2:ppn=8` is the request, whatever `ncpus` says beside it.
    chunks = str(asked("nodes") or asked("nodect") or "")
    select = str(asked("select") or "")
    held = _cores(str(given.get("exec_host") or "")) or _sum_of("ncpus", str(given.get("exec_vnode") or ""))
    cpus = _sum_of("ppn", chunks) or positive(asked("ncpus") or asked("procs"))
    project = given.get("project") if given.get("project") != "_pbs_project_default" else None
    gpus = [
        number(asked("ngpus")),
        number(asked("gpu")),
        _sum_of("n?gpus?", f"{chunks}+{select}") or math.nan,
    ]
    return {
        "user": text(
            given.get("user") or given.get("euser") or str(given.get("Job_Owner", "")).partition("@")[0]
        ),
        "account": text(given.get("account") or given.get("Account_Name") or project or given.get("group")),
        "name": text(given.get("jobname") or given.get("Job_Name")),
        "queue": text(given.get("queue")),
        "qos": text(asked("qos")),
        "reservation": text(given.get("resvID") or given.get("resvname")),
        "dependency": text(re.sub(r"@[^:,]*", "", str(given.get("depend") or ""))),
        "nodes": positive(str(asked("nodect") or "").partition(":")[0]),
        "cpus": cpus if cpus > 0 else _sum_of("ncpus", select) or held or math.nan,
        "allocated_cpus": held or math.nan,
        "gpus": next((count for count in gpus if count >= 0), math.nan),
        "requested_seconds": duration(asked("walltime")),
        "requested_memory_bytes": size(asked("mem")),
        "cpu_seconds": duration(given.get("resources_used.cput")) or math.nan,
        "mem_max_bytes": size(given.get("resources_used.mem")) or math.nan,
    }


@lru_cache(maxsize=4096)
def _sum_of(name: str, chunks: str) -> float:
    """Over the chunks of `2:ncpus=8+1:ncpus=4`. `name` is a pattern. Most jobs repeat a few requests."""
    total = 0
    for count, resources in pbs_chunks(chunks):
        amounts = (re.match(r"\d+", value) for key, value in resources.items() if re.fullmatch(name, key))
        total += count * next((int(amount[0]) for amount in amounts if amount), 0)
    return float(total)


def _cores(exec_host: str) -> float:
    """`n1/3` is one core, `n1/0*13` is 13 and `n1/0-3,8` is 5."""
    total = 0
    for part in filter(None, exec_host.split("+")):
        slots, star, count = part.rpartition("/")[2].partition("*")
        spans = re.findall(r"(\d+)(?:-(\d+))?", slots) if "/" in part else [("0", "")]
        total += int(count) if star else sum(int(last or first) - int(first) + 1 for first, last in spans)
    return float(total)


def _outcome(given: Mapping[str, Any], job: Mapping[str, Any], runtime: float) -> str | None:
    """A job ended by a signal was either at its limit or deleted."""
    status = number(given.get("Exit_status"))
    if math.isnan(status):
        return None if runtime >= 0 else "cancelled"
    if status in _EXIT_STATES:
        return _EXIT_STATES[int(status)]
    if (status < 0 or status > _SIGNALLED) and runtime >= job["requested_seconds"]:
        return "timeout"
    return "cancelled" if status in (_SIGNALLED + 9, _SIGNALLED + 15) else "failed"


def read_qstat(source: Source) -> Iterator[Batch]:
    document, stamp, clock = Document(source), math.nan, Clock(source)
    batches: list[Batch] = []
    has_jobs = False
    for key in document.keys():  # noqa: SIM118
        if key == "Jobs":
            has_jobs = True
            for run in in_runs(_listed_jobs(document)):
                batches += with_tasks_apart(_listed_batch(parsed_rows(run, _listed), clock), source)
        elif isinstance(value := document.record()[2], int) and key == "timestamp":
            stamp = value
    if not has_jobs and not opens_json(source):
        raise source.error(
            "the file has a text table and no jobs in its JSON, which is what qstat prints with -u. "
            "This is not an empty queue. Export with: qstat -f -F json -t"
        )
    return as_listing(batches, source, stamp)


def _listed_jobs(document: Document) -> Iterator[Record]:
    for job_id in document.keys():  # noqa: SIM118
        line, raw, job = document.record()
        yield line, raw, (job_id, job)


def _listed(entry: tuple[str, Any]) -> dict[str, Any]:
    job_id, record = entry
    given = dict(record)
    for group in ("Resource_List", "resources_used"):
        given |= {f"{group}.{key}": value for key, value in record.get(group, {}).items()}
    letter = record["job_state"]
    if letter not in _QUEUE_STATES:
        raise RowError.is_not(letter, "a state")
    job = _ids(job_id) | _job(given)
    runtime = duration(given.get("resources_used.walltime"))
    job["state"] = _QUEUE_STATES[letter] or _outcome(given, job, runtime)
    if "[]" in job_id:
        # An array's own record stands only for the tasks that still wait.
        left = str(record.get("array_indices_remaining", "-"))
        if not left[:1].isdigit() or not _QUEUE_STATES[letter]:
            return {"array_only": True}
        tasks = f"{left}-{left}" if left.isdigit() else left
        job |= {"job_id": text(job_id.replace("[]", f"[{tasks}]")), "state": "pending"}
    variables = record.get("Variable_List")
    waiting_for = "Dependency" if job["dependency"] else "held"
    return job | {
        "submit": record.get("ctime") or record.get("qtime"),
        "eligible": record.get("etime") or record.get("Execution_Time"),
        "start": record.get("stime"),
        "end": record.get("obittime"),
        "runtime": runtime,
        "workdir": text(variables.get("PBS_O_WORKDIR")) if isinstance(variables, dict) else None,
        "interactive": float(str(record.get("interactive", False)).lower() not in ("false", "0")),
        "priority": number(record.get("Priority")),
        "pending_reason": {"H": waiting_for, "W": "BeginTime"}.get(letter) or text(record.get("comment")),
    }


def _listed_batch(records: list[dict[str, Any]], clock: Clock) -> Batch:
    records = [record for record in records if "array_only" not in record]
    cells = Cells.of_records(records, TIME_COLUMNS)
    runtime = np.array([record.get("runtime", np.nan) for record in records])
    times = clock.read(cells, {name: name for name in TIME_COLUMNS}, runtime)
    times["end"] = np.where(np.isnan(times["end"]), times["start"] + runtime, times["end"])
    untimed = typed_rows("jobs", [{**record, **dict.fromkeys(TIME_COLUMNS)} for record in records])
    return Batch("jobs", without_forecasts(typed_rows("jobs", untimed.assign(**times, fault=cells.faults))))
