"""The Standard Workload Format, and OAR's OWF: rows of numbers under a header of comments."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.batches import BATCH_ROWS, Batch, RowError
from jobcast.ingest.parsing.cells import Cells, above_zero, first_known, strings
from jobcast.ingest.parsing.values import matches, numbers
from jobcast.ingest.source import Source
from jobcast.jobs import Floats
from jobcast.settings import is_timezone

_SWF_FIELDS = (
    *("job number", "submit time", "wait", "runtime", "processors", "CPU time", "memory"),
    *("requested processors", "requested time", "requested memory", "status", "user", "group", "program"),
    *("queue", "partition", "preceding job", "think time"),
)
_OWF_FIELDS = (
    *("job number", "submit time", "start", "stop", "walltime", "resources", "other resources", "status"),
    *("user", "command", "queue", "name", "array", "type", "reservation", "cigri"),
)
_STATES = {0: "failed", 1: "completed", 3: "completed", 4: "failed", 5: "cancelled"}
_ROW = re.compile(r"\s*(-?[\d.,]+\s+){17}-?[\d.,]+\s*")


def is_swf(source: Source) -> bool:
    rows = [line for line in source.head_lines if line.strip() and not line.lstrip().startswith(";")]
    return any(_ROW.fullmatch(row) for row in rows[:20]) or bool(_header(source, "MaxJobs|MaxProcs"))


def is_owf(source: Source) -> bool:
    return bool(_header(source, "OWF Format"))


def read_swf(source: Source) -> Iterator[Batch]:
    origin = _read_header(source)
    queues = {}
    for entry in _header(source, "Queue"):
        if named := re.match(r"(\d+)\s+(?:- )?\[?([A-Za-z][\w.-]*)", entry):
            queues[named[1]] = named[2]
    partial, has_waits = _survey(source)
    if not has_waits:
        source.findings.note(
            "The log has no wait times, so each job was given its submit time as its start time."
        )
    for cells in _cells(source, _SWF_FIELDS):
        jobs = _swf_jobs(cells, origin, queues, has_waits)
        # A part of a preempted job is told from a job by its number being on another line too.
        part = jobs["job_id"].isin(partial) & np.isin(_amount(cells, "status"), (2, 3, 4))
        first_part = jobs["line"] == jobs["job_id"].map(partial)
        folded = jobs.loc[part & ~first_part & jobs["fault"].isna(), ["line", "text"]].assign(row=-1)
        yield Batch("jobs", jobs.drop(folded.index).reset_index(drop=True), folded)


def _swf_jobs(cells: Cells, origin: float, queues: dict[str, str], has_waits: bool) -> pd.DataFrame:
    submit = origin + _amount(cells, "submit time")
    runtime = _amount(cells, "runtime")
    start = np.where(np.isnan(runtime), np.nan, submit + (_amount(cells, "wait") if has_waits else 0))
    held = above_zero(_amount(cells, "processors"))
    cpus = first_known(above_zero(_amount(cells, "requested processors")), held)
    queue = _label(cells, "queue").replace(queues)
    jobs = {
        "job_id": _label(cells, "job number"),
        "submit": submit,
        "start": start,
        "end": start + runtime,
        "state": pd.Series(_amount(cells, "status")).map(_STATES),
        "user": _label(cells, "user"),
        "account": _label(cells, "group"),
        "name": _label(cells, "program"),
        "queue": queue,
        "cpus": cpus,
        "allocated_cpus": held,
        "requested_seconds": above_zero(_amount(cells, "requested time")),
        "requested_memory_bytes": above_zero(_amount(cells, "requested memory")) * 1024 * cpus,
        "cpu_seconds": _amount(cells, "CPU time") * first_known(held, cpus),
        "mem_avg_bytes": _amount(cells, "memory") * 1024 * first_known(held, cpus),
        "dependency": "afterany:" + _label(cells, "preceding job"),
    }
    for flag in {"interactive", "besteffort"} & {name.lower() for name in queues.values()}:
        jobs[flag] = (queue.str.lower() == flag).astype(float).mask(queue.isna())
    return cells.jobs(jobs)


def read_owf(source: Source) -> Iterator[Batch]:
    origin = _read_header(source)
    for cells in _cells(source, _OWF_FIELDS):
        resources = above_zero(_amount(cells, "resources"))
        jobs = {
            "job_id": _label(cells, "job number"),
            "submit": origin + _amount(cells, "submit time"),
            "start": origin + _amount(cells, "start"),
            "end": origin + _amount(cells, "stop"),
            "state": pd.Series(_amount(cells, "status")).map(_STATES),
            "user": _label(cells, "user"),
            "name": _label(cells, "command"),
            "queue": _label(cells, "queue"),
            "cpus": resources,
            "allocated_cpus": resources,
            "requested_seconds": above_zero(_amount(cells, "walltime")),
        }
        yield Batch("jobs", cells.jobs(jobs))


def _header(source: Source, key: str) -> list[str]:
    return re.findall(rf"(?mi)^[ \t]*;[ \t]*(?:{key})[ \t]*:[ \t]*(\S.*)", source.head)


def _read_header(source: Source) -> float:
    """Notes the machine's size and zone, and returns the moment from which the log counts."""
    for value in _header(source, "MaxProcs|Nb Defaults Resource") or _header(source, "MaxNodes"):
        if count := re.match(r"[1-9]\d{0,8}\b", value):
            source.findings.capacity_cpus = int(count[0])
    for value in _header(source, "TimeZoneString"):
        if is_timezone(value.strip()):
            source.findings.timezone = value.strip()
    for value in _header(source, "UnixStartTime"):
        if origin := re.match(r"\d+", value):
            return float(origin[0])
    source.findings.note("The header has no UnixStartTime, so times count from 1970.")
    return 0.0


def _survey(source: Source) -> tuple[dict[str, int], bool]:
    """What only the whole log shows: whether it has waits, and which partial runs are not jobs.

    The number of each job with such runs maps to the line that stands for the job: its summary, or else its
    last part.
    """
    has_waits, partial = False, set[str]()
    for cells in _cells(source, _SWF_FIELDS):
        has_waits |= bool((_amount(cells, "wait") >= 0).any())
        partial.update(cells.text("job number")[np.isin(_amount(cells, "status"), (2, 3, 4))])
    standing: dict[str, tuple[bool, int]] = {}
    for cells in _cells(source, _SWF_FIELDS) if partial else ():
        cells = cells.select(cells.text("job number").isin(partial).to_numpy())
        whole = ~np.isin(_amount(cells, "status"), (2, 3, 4))
        for job, is_whole, line in zip(cells.text("job number"), whole, cells.lines, strict=True):
            standing[job] = max(standing.get(job, (False, 0)), (bool(is_whole), int(line)))
    return {job: line for job, (_, line) in standing.items()}, has_waits


def _cells(source: Source, fields: tuple[str, ...]) -> Iterator[Cells]:
    for first, block in source.blocks():
        lines = pc.split_pattern(strings([block]), "\n").flatten()
        kept = np.flatnonzero(matches(lines, r"^\s*[^;#\s]"))
        for begin in range(0, len(kept), BATCH_ROWS):
            rows = kept[begin : begin + BATCH_ROWS]
            texts = lines.take(rows)
            words = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pc.replace_substring(texts, ",", ".")))
            counts = pc.list_value_length(words).to_numpy()
            wrong = counts != len(fields)
            starts = words.offsets.to_numpy()[:-1]
            columns = {
                name: words.values.take(pa.array(starts + place, mask=wrong))
                for place, name in enumerate(fields)
            }
            cells = Cells(columns, first + rows, texts)
            cells.faults[wrong] = [str(RowError.wrong_width(count, len(fields))) for count in counts[wrong]]
            yield cells


def _amount(cells: Cells, name: str) -> Floats:
    values = cells.parse(name, numbers)
    return np.where(values < 0, np.nan, values)


def _label(cells: Cells, name: str) -> "pd.Series[str]":
    return cells.text(name).mask(np.isnan(_amount(cells, name)))
