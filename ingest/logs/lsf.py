"""LSF's `lsb.acct`."""

import csv
import math
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

from jobcast.ingest import limits
from jobcast.ingest.batches import Batch, RowError, job_batches
from jobcast.ingest.logs.queues import scheduler_batch, suspended_seconds
from jobcast.ingest.parsing.values import number, positive
from jobcast.ingest.requests.lsf import lsf_request
from jobcast.ingest.requests.request import Request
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
_PEAK_MEMORY, _END_REASON, _PAIR_COUNT = 30, 38, 53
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

    return map(
        scheduler_batch, job_batches(finishes(), partial(_job, memory_unit=source.settings.lsf_memory_unit))
    )


def _job(line: str, memory_unit: str | None) -> dict[str, Any]:
    if not _EVENT.match(line):
        raise RowError('the line does not begin with "JOB_FINISH" "VERSION" TIME')
    try:
        fields = next(csv.reader([line.strip()], delimiter=" ", skipinitialspace=True, strict=True))
    except csv.Error:
        raise RowError("a quote is not closed") from None
    if len(fields) < 24 + _PEAK_MEMORY:
        raise RowError(f"the record is cut short: it has {len(fields)} fields")
    if re.fullmatch(r"0\d+", fields[22]):
        fields[22:23] = "0", fields[22][1:]
    hosts_at = 23 + int(fields[22])
    rest_at = hosts_at + 1 + int(fields[hosts_at])
    hosts, rest = [host.rpartition("*") for host in fields[hosts_at + 1 : rest_at]], fields[rest_at:]
    # Releases before 7, and openlava, may end a record after the peak memory and swap.
    is_early = not 7 <= int(fields[1].partition(".")[0]) < 20
    if len(rest) <= (_PEAK_MEMORY + 1 if is_early else _END_REASON):
        raise RowError(f"the record is cut short: it has {len(fields)} fields")
    reason = int(rest[_END_REASON]) if len(rest) > _END_REASON else 0
    index, start = int(rest[29]), positive(fields[10])
    limit_seconds, mean_kib, requirements, ran_seconds = _later_fields(rest)
    end, peak_bytes = positive(fields[2]), positive(rest[_PEAK_MEMORY]) * 1024
    nodes = len({name for _, _, name in hosts})
    request = _request(fields[6], nodes, f"{fields[13]} {requirements}", memory_unit)
    user_seconds, system_seconds = number(rest[4]), number(rest[5])
    command = rest[3]
    return {
        "job_id": f"{int(fields[3])}[{index}]" if index > 0 else str(int(fields[3])),
        "array_id": fields[3] if index else None,
        "array_index": positive(index),
        "submit": positive(fields[7]),
        "eligible": positive(fields[8]),
        "start": start,
        "end": end,
        "suspended_seconds": suspended_seconds(start, end, ran_seconds),
        "state": "completed" if int(rest[0]) & _DONE else _END_REASONS.get(reason, "failed"),
        "user": fields[11],
        "queue": fields[12],
        "dependency": fields[14],
        "workdir": fields[17],
        "name": rest[2],
        "account": rest[24],
        # LSF joins a spooled script's lines with semicolons.
        "script": command.replace(";", "\n") if command.startswith("#") else command,
        "cpus": positive(fields[6]),
        "nodes": positive(nodes),
        "gpus": request.gpus,
        "gpu_type": request.gpu_type,
        "requested_memory_bytes": request.memory_bytes,
        "allocated_cpus": positive(sum(int(count or 1) for count, _, _ in hosts)),
        "requested_seconds": limit_seconds,
        "cpu_seconds": positive(user_seconds + system_seconds) if user_seconds >= 0 else math.nan,
        "mem_max_bytes": peak_bytes,
        "mem_max_node_bytes": peak_bytes if nodes == 1 else math.nan,
        "mem_avg_bytes": mean_kib * 1024,
    }


@lru_cache(maxsize=4096)
def _request(tasks: str, hosts: int, requirements: str, memory_unit: str | None) -> Request:
    """The user's requirements come first. Those that LSF worked out add the queue's defaults, and `-gpu`."""
    return lsf_request({"-n": tasks, "-nnodes": str(hosts), "-R": requirements}, memory_unit)


def _later_fields(rest: list[str]) -> tuple[float, float, str, float]:
    """The run limit, mean memory, effective requirements and run time: after two counted lists, from 9.x on."""
    try:
        at = _PAIR_COUNT + 1 + 2 * int(rest[_PAIR_COUNT])
        at += 1 + _HOST_BLOCK * int(rest[at])
        limit, _, mean_kib = map(int, rest[at : at + 3])
    except (IndexError, ValueError):
        return math.nan, math.nan, "", math.nan
    requirements, ran_seconds = ("".join(rest[place : place + 1]) for place in (at + 3, at + 13))
    return (
        positive(limit),
        positive(mean_kib),
        requirements,
        int(ran_seconds) if ran_seconds.isdecimal() else math.nan,
    )
