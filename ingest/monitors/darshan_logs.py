"""Darshan logs. Their library ends the process on some damaged files, so it runs in one of its own."""

import atexit
import hashlib
import importlib.util
import json
import os
import re
import select
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from jobcast.ingest.batches import Batch, typed_rows
from jobcast.ingest.source import Source

_TIMEOUT_SECONDS = 600
_COUNTER_PREFIXES = {"POSIX": "POSIX", "MPI-IO": "MPIIO", "STDIO": "STDIO"}


def is_darshan(source: Source) -> bool:
    magic_number = 6567223
    stated = (int.from_bytes(source.magic[8:16], order) for order in ("little", "big"))
    return bool(re.match(rb"\d\.\d\d\0", source.magic)) and magic_number in stated


def read_darshan(source: Source) -> Iterator[Batch]:
    if importlib.util.find_spec("darshan") is None:
        raise source.error("the file is a Darshan log. To read it, run: pip install 'jobcast[darshan]'")
    with source.as_path() as path:
        log = _ask(str(path)) if is_darshan(source) else None
    if log is None:
        raise source.error(
            "the Darshan log is cut short or damaged, or is of a version that darshan cannot read"
        )
    if log["partial"]:
        source.findings.note(
            "Darshan ran out of room for records, so the real IO may be higher than its totals."
        )
    row = {
        "source": "darshan",
        "monitor_id": str(log["jobid"]),
        "part": log["run"],
        "moment": (log["start"] + log["end"]) / 2,
        "text": json.dumps(log),
        **{f"{way}_bytes": total_bytes(log[way]) for way in ("read", "write")},
    }
    yield Batch("usage", typed_rows("usage", [row]))


def total_bytes(counts: dict[str, list[int]]) -> float | None:
    """MPI-IO mostly passes through POSIX, so the two are never added. A negative count invalidates its module."""
    sums = {module: sum(records) for module, records in counts.items() if min(records, default=0) >= 0}
    return float(max(sums.get("POSIX", 0), sums.get("MPI-IO", 0)) + sums.get("STDIO", 0)) if sums else None


@cache
def _worker() -> "subprocess.Popen[str]":
    command = [sys.executable, "-P", "-m", __name__]
    pipe = subprocess.PIPE
    worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)
    atexit.register(_stop, worker)
    return worker


def _stop(worker: "subprocess.Popen[str]") -> None:
    with worker:
        worker.kill()


def _ask(path: str) -> dict[str, Any] | None:
    worker = _worker()
    assert worker.stdin and worker.stdout
    print(json.dumps(path), file=worker.stdin, flush=True)
    answer = worker.stdout.readline() if select.select([worker.stdout], [], [], _TIMEOUT_SECONDS)[0] else ""
    if not answer:
        _stop(worker)
        _worker.cache_clear()
    return json.loads(answer) if answer else None


def _summarise(path: str) -> dict[str, Any]:
    import darshan

    with darshan.DarshanReport(path, read_all=False) as report:
        job = report.metadata["job"]
        log = {"jobid": job["jobid"], "start": job["start_time_sec"], "end": job["end_time_sec"]}
        log |= {"read": {}, "write": {}, "partial": False}
        for module in report.modules.keys() & _COUNTER_PREFIXES.keys():
            report.mod_read_all_records(module)
            if not len(report.records[module]):
                raise ValueError(f"the records of {module} cannot be read")
            counters = report.records[module].to_df()["counters"]
            for way, counter in (("read", "BYTES_READ"), ("write", "BYTES_WRITTEN")):
                counts = counters[f"{_COUNTER_PREFIXES[module]}_{counter}"]
                log[way][module] = [int(counts.clip(lower=0).sum()), min(int(counts.min()), 0)]
            log["partial"] |= bool(report.modules[module]["partial_flag"])
    with Path(path).open("rb") as file:
        return log | {"run": hashlib.file_digest(file, "sha256").hexdigest()[:32]}


if __name__ == "__main__":
    # The library prints to standard output too. Any failure ends this process, which is the answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for request in sys.stdin:
        print(json.dumps(_summarise(json.loads(request))), file=answers, flush=True)
