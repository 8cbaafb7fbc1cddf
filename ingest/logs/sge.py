"""Grid Engine's `accounting` file, with colons between its fields."""

import math
import re
from collections.abc import Iterator
from typing import Any

from jobcast.ingest.batches import Batch, Record, RowError, job_batches
from jobcast.ingest.logs.queues import scheduler_batch, suspended_seconds
from jobcast.ingest.parsing.durations import Dialect, duration
from jobcast.ingest.parsing.sizes import size
from jobcast.ingest.parsing.values import number, positive
from jobcast.ingest.requests.request import only_type
from jobcast.ingest.source import Source

_BEGINNING = re.compile(r"(?:[^:\n]*:){5}\d+:[^:]*:-?\d+:(?:\d+:){5}")
# The category, which has the request, may hold colons. The wait for IO, a task's id and the peak memory follow.
_ENDING = re.compile(r"(?P<category>.*?):\d+\.\d+:(?P<task>[^:]+):(?P<memory>\d+(?:\.\d+)?)(?::|$)")
_CATEGORY_AT = 39
_TIME: Dialect = {("d",): (1,), ("b", "c", "d"): (3600, 60, 1)}
_FAILURES = {24: "requeued", 25: "requeued", 44: "timeout", 45: "timeout", 46: "out_of_memory"}
_SIGNALLED = 100


def is_accounting(source: Source) -> bool:
    return any(_BEGINNING.match(line) and line.count(":") > _CATEGORY_AT for line in source.head_lines[:50])


def read_accounting(source: Source) -> Iterator[Batch]:
    def jobs() -> Iterator[Record]:
        for line_number, line in source.lines():
            if not line.strip() or line.startswith("#"):
                continue
            *fields, rest = line.split(":", _CATEGORY_AT)
            ending = _ENDING.match(rest)
            if not _BEGINNING.match(line) or len(fields) < _CATEGORY_AT or not ending:
                yield (
                    line_number,
                    line,
                    RowError("the line is not a whole record of Grid Engine's accounting"),
                )
            elif ending["task"] == "NONE":
                yield line_number, line, (fields, ending)
            else:
                source.findings.passed_over += 1
                source.findings.note(
                    "The usage of a parallel job's other tasks is left out. "
                    "Set accounting_summary in the parallel environment to include it."
                )

    return map(scheduler_batch, job_batches(jobs(), _job))


def _job(record: tuple[list[str], re.Match[str]]) -> dict[str, Any]:
    fields, ending = record
    # Univa's and Altair's releases count milliseconds.
    submit, start, end = (t / 1000 if t > 1e11 else t for t in map(positive, fields[8:11]))
    options = re.findall(r"(?:^| )-l (\S+)", ending["category"])
    asked = dict(pair.split("=", 1) for option in options for pair in option.split(",") if "=" in pair)
    slots, task, project = positive(fields[34]), int(fields[35]), fields[31]
    limit = duration(_set(asked, "h_rt", "s_rt"), _TIME)
    memory = positive(ending["memory"])
    return {
        "job_id": f"{fields[5]}.{task}" if task > 0 else fields[5],
        "array_id": fields[5] if task > 0 else None,
        "array_index": positive(task),
        "submit": submit,
        "start": start,
        "end": end,
        "suspended_seconds": suspended_seconds(start, end, number(fields[13])),
        "state": _outcome(int(fields[11]), int(fields[12]), end - start >= limit),
        "user": fields[3],
        "account": fields[2] if project == "NONE" else project,
        "queue": fields[0],
        "name": fields[4],
        "nodes": 1 if slots == 1 else math.nan,
        "cpus": slots,
        "allocated_cpus": slots if start > 0 else math.nan,
        "gpus": number(_set(asked, "gpu", "gpus", "ngpus")),
        "gpu_type": only_type([_set(asked, "gpu_type", "gpu_model") or ""]),
        "requested_seconds": limit,
        "requested_memory_bytes": size(_set(asked, "m_mem_free", "h_rss", "h_vmem", "mem_free")) * slots,
        "cpu_seconds": positive(fields[36]),
        "mem_max_bytes": memory,
        "mem_max_node_bytes": memory if slots == 1 else math.nan,
    }


def _set(asked: dict[str, str], *names: str) -> str | None:
    return next((asked[name] for name in names if asked.get(name, "INFINITY").upper() != "INFINITY"), None)


def _outcome(failure: int, exit_status: int, reached_limit: bool) -> str:
    """A job ended by a signal was either at its limit or deleted."""
    if failure in _FAILURES:
        return _FAILURES[failure]
    if (failure or exit_status > 128) and reached_limit:
        return "timeout"
    if failure == _SIGNALLED and exit_status == 137:
        return "cancelled"
    return "failed" if failure or exit_status else "completed"
