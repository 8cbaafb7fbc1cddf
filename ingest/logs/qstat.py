"""The live queue of PBS Pro, OpenPBS and Torque: `qstat -f`, as JSON or as text."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from jobcast.ingest.batches import Batch, Record, RowError, in_runs, parsed_rows, typed_rows
from jobcast.ingest.logs import pbs
from jobcast.ingest.logs.pbs_usage import keep_own_energy
from jobcast.ingest.logs.queues import (
    as_listing,
    scheduler_batch,
    suspended_seconds,
    with_tasks_apart,
)
from jobcast.ingest.parsing.cells import Cells, first_known
from jobcast.ingest.parsing.durations import duration
from jobcast.ingest.parsing.json_records import Document, has_keys, opens_json
from jobcast.ingest.parsing.times import Clock
from jobcast.ingest.parsing.values import number, text
from jobcast.ingest.source import Source
from jobcast.jobs import TIME_COLUMNS

_STATES = dict.fromkeys("QHWT", "pending") | dict.fromkeys("REBSU", "running") | dict.fromkeys("FXCM")
_HEADING = re.compile(r"Job Id: *(\S+)\s*")
_ATTRIBUTE = re.compile(r" +([\w.-]+) =(?: (.*))?")
_END_OF_JOB = re.compile(r'\}(?=\s*,\s*"\d[^"\s]*"\s*:\s*\{|\s*\}\s*\}\s*\Z)')


def is_qstat(source: Source) -> bool:
    return (
        has_keys(source, "pbs_version|pbs_server")
        or has_keys(source, "Jobs", "job_state")
        or _is_text(source)
    )


def _is_text(source: Source) -> bool:
    lines = source.head_lines[:20]
    return any(_HEADING.fullmatch(one) and _ATTRIBUTE.fullmatch(two) for one, two in pairwise(lines))


def read_qstat(source: Source) -> Iterator[Batch]:
    if _is_text(source):
        return as_listing(_batches(source, _text_jobs(source)), source)
    document, stamp = Document(source), math.nan
    batches: list[Batch] = []
    has_jobs = False
    for key in document.keys():  # noqa: SIM118
        if key == "Jobs":
            has_jobs = True
            batches += _batches(source, _json_jobs(document))
        elif isinstance(value := document.record()[2], int) and key == "timestamp":
            stamp = value
    if not has_jobs and not opens_json(source):
        raise source.error(
            "the file has a text table and no jobs in its JSON, which is what qstat prints with -u. "
            "This is not an empty queue. Export with: qstat -f -F json -t"
        )
    return as_listing(batches, source, stamp)


def _json_jobs(document: Document) -> Iterator[Record]:
    for job_id in document.keys():  # noqa: SIM118
        line, raw, job = document.record_ending(_END_OF_JOB)
        yield line, raw, job if isinstance(job, RowError) else (job_id, job)


def _text_jobs(source: Source) -> Iterator[Record]:
    begun, lines = 0, list[str]()
    for line_number, line in source.lines():
        if _HEADING.fullmatch(line):
            if lines:
                yield begun, "\n".join(lines), _attributes(lines)
            begun, lines = line_number, [line]
        elif line.startswith("qstat: "):
            raise source.error(f"qstat failed, so the file is not the whole queue: {line[:200]}", line_number)
        elif lines:
            lines.append(line)
    if lines:
        yield begun, "\n".join(lines), _attributes(lines)


def _attributes(lines: list[str]) -> tuple[str, dict[str, Any]]:
    """In the shape of the JSON. qstat wraps a long value onto lines that begin with a tab."""
    unwrapped = re.sub(r"\n(\t| {8})", "", "\n".join(lines[1:])).split("\n")
    pairs = [found.groups("") for line in unwrapped if (found := _ATTRIBUTE.fullmatch(line))]
    job: dict[str, Any] = {name: value.strip() for name, value in reversed(pairs)}
    variables = re.split(r"(?<!\\),", job.get("Variable_List", ""))
    job["Variable_List"] = {
        name: value.replace("\\,", ",") for name, _, value in (v.partition("=") for v in variables)
    }
    return lines[0].partition(":")[2].strip(), job


def _batches(source: Source, records: Iterable[Record]) -> Iterator[Batch]:
    clock = Clock(source)
    for run in in_runs(records):
        jobs = [job for job in parsed_rows(run, _job) if "array_only" not in job]
        cells = Cells.of_records(jobs, TIME_COLUMNS)
        runtime = np.array([job.get("runtime", np.nan) for job in jobs])
        times = clock.read(cells, {name: name for name in TIME_COLUMNS}, runtime)
        suspended = list(map(suspended_seconds, times["start"], times["end"], runtime))
        times["end"] = first_known(times["end"], times["start"] + runtime)
        untimed = typed_rows("jobs", [{**job, **dict.fromkeys(TIME_COLUMNS)} for job in jobs])
        rows = typed_rows("jobs", untimed.assign(**times, suspended_seconds=suspended, fault=cells.faults))
        rows = keep_own_energy(rows, jobs, source)
        yield from with_tasks_apart(scheduler_batch(Batch("jobs", rows)), source)


def _job(entry: tuple[str, Any]) -> dict[str, Any]:
    job_id, record = entry
    given = dict(record)
    for group in ("Resource_List", "resources_used"):
        given |= {f"{group}.{key}": value for key, value in record.get(group, {}).items()}
    letter = record["job_state"]
    if letter not in _STATES:
        raise RowError.is_not(letter, "a state")
    job = pbs.job_ids(job_id) | pbs.job_columns(given)
    runtime = duration(given.get("resources_used.walltime"))
    job["state"] = _STATES[letter] or pbs.outcome(given, job, runtime)
    if "[]" in job_id:
        # An array's own record stands only for the tasks that still wait.
        left = str(record.get("array_indices_remaining", "-"))
        if not left[:1].isdigit() or not _STATES[letter]:
            return {"array_only": True}
        tasks = f"{left}-{left}" if left.isdigit() else left
        job |= {"job_id": text(job_id.replace("[]", f"[{tasks}]")), "state": "pending"}
    variables = record.get("Variable_List")
    waiting_for = "Dependency" if job["dependency"] else "held"
    return job | {
        "submit": record.get("ctime") or record.get("qtime"),
        "eligible": record.get("etime") or record.get("Execution_Time"),
        "start": record.get("stime") or record.get("start_time"),
        "end": record.get("obittime") or record.get("comp_time"),
        "runtime": runtime,
        "workdir": text(variables.get("PBS_O_WORKDIR")) if isinstance(variables, dict) else None,
        "interactive": float(str(record.get("interactive", False)).lower() not in ("false", "0")),
        "priority": number(record.get("Priority")),
        "pending_reason": {"H": waiting_for, "W": "BeginTime"}.get(letter) or text(record.get("comment")),
    }
