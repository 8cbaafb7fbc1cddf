"""LSF's `lsb.acct`."""

import csv
import math
import re
from collections.abc import Iterator
from typing import Any

from jobcast.ingest import limits
from jobcast.ingest.batches import Batch, RowError, job_batches
from jobcast.ingest.parsing.values import number, positive
from jobcast.ingest.source import Source

_EVENT = re.compile(r'"([A-Z_]+)" "\d[\d.]*" \d+ ')
_DONE = 64
_END_REASONS = {
    1: "preempted",
    5: "timeout",
    12: "timeout",
    16: "out_of_memory",
    10: "requeued",
    11: "requeued",
}
_END_REASONS |= dict.fromkeys((8, 9, 14, 15), "cancelled")
_PAIR_COUNT = 53
_HOST_BLOCK = 6


def is_lsb_acct(source: Source) -> bool:
    return any(_EVENT.match(line) for line in source.head_lines[:200])


def read_lsb_acct(source: Source) -> Iterator[Batch]:
    csv.field_size_limit(limits.LINE_CHARACTERS)

    def finishes() -> Iterator[tuple[int, str, str]]:
        for line_number, line in source.lines():
            if (event := _EVENT.match(line)) and event[1] != "JOB_FINISH":
                source.findings.passed_over += 1
            elif line.strip() and not line.startswith("#"):
                yield line_number, line, line

    return job_batches(finishes(), _job)


def _job(line: str) -> dict[str, Any]:
    if not _EVENT.match(line):
        raise RowError('the line does not begin with "JOB_FINISH" "VERSION" TIME')
    try:
        fields = next(csv.reader([line.strip()], delimiter=" ", skipinitialspace=True, strict=True))
    except csv.Error:
        raise RowError("a quote is not closed") from None
    if len(fields) < 62:
        raise RowError(f"the record is cut short: it has {len(fields)} fields")
    if re.fullmatch(r"0\d+", fields[22]):
        fields[22:23] = "0", fields[22][1:]
    hosts_at = 23 + int(fields[22])
    rest_at = hosts_at + 1 + int(fields[hosts_at])
    hosts, rest = [host.rpartition("*") for host in fields[hosts_at + 1 : rest_at]], fields[rest_at:]
    if len(rest) < 39:
        raise RowError("the record is cut short: it has no end reason")
    index, start = int(rest[29]), positive(fields[10])
    limit_seconds, mean_kib = _later_fields(rest)
    user_seconds, system_seconds = number(rest[4]), number(rest[5])
    command = rest[3]
    return {
        "job_id": f"{int(fields[3])}[{index}]" if index > 0 else str(int(fields[3])),
        "array_id": fields[3] if index else None,
        "array_index": positive(index),
        "submit": positive(fields[7]),
        "eligible": positive(fields[8]),
        "start": start,
        "end": positive(fields[2]),
        "state": "completed" if int(rest[0]) & _DONE else _END_REASONS.get(int(rest[38]), "failed"),
        "user": fields[11],
        "queue": fields[12],
        "dependency": fields[14],
        "workdir": fields[17],
        "name": rest[2],
        "account": rest[24],
        # LSF joins a spooled script's lines with semicolons.
        "script": command.replace(";", "\n") if command.startswith("#") else command,
        "cpus": positive(fields[6]),
        "nodes": positive(len({name for _, _, name in hosts})),
        "allocated_cpus": positive(sum(int(count or 1) for count, _, _ in hosts)),
        "requested_seconds": limit_seconds,
        "cpu_seconds": positive(user_seconds + system_seconds) if user_seconds >= 0 else math.nan,
        "mem_max_bytes": positive(rest[30]) * 1024,
        "mem_avg_bytes": mean_kib * 1024,
    }


def _later_fields(rest: list[str]) -> tuple[float, float]:
    """The run limit and mean memory, which follow two counted lists in 9.x and later, and only there."""
    try:
        at = _PAIR_COUNT + 1 + 2 * int(rest[_PAIR_COUNT])
        at += 1 + _HOST_BLOCK * int(rest[at])
        limit, _, mean_kib = map(int, rest[at : at + 3])
    except (IndexError, ValueError):
        return math.nan, math.nan
    return positive(limit), positive(mean_kib)
