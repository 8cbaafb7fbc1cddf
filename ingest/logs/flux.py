"""Flux: `flux jobs --json`, and the job-list service's raw records."""

import math
import re
from collections.abc import Iterator
from typing import Any

from jobcast.ingest.batches import Batch, Record, RowError, job_batches
from jobcast.ingest.logs.queues import as_listing, scheduler_batch
from jobcast.ingest.parsing.json_records import has_keys, loose_records, records_under
from jobcast.ingest.parsing.values import number, positive, text
from jobcast.ingest.source import Source

_STATES = {1: "NEW", 2: "DEPEND", 4: "PRIORITY", 8: "SCHED", 16: "RUN", 32: "CLEANUP", 64: "INACTIVE"}
_RESULTS = {1: "COMPLETED", 2: "FAILED", 4: "CANCELED", 8: "TIMEOUT"}
_REASONS = {"NEW": None, "DEPEND": "Dependency", "PRIORITY": "Priority", "SCHED": "Resources"}
_DEPENDENCIES = {"after-success": "afterok", "after-failure": "afternotok", "after-finish": "afterany"}
_DEPENDENCIES |= {"after-start": "after"}
_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"


def is_flux(source: Source) -> bool:
    return has_keys(source, "t_submit", "id")


def read_flux(source: Source) -> Iterator[Batch]:
    if not source.head.lstrip("{ \n\t").startswith('"jobs"'):
        return map(scheduler_batch, job_batches(loose_records(source), _job))

    def top_level() -> Iterator[Record]:
        for record in records_under(source, "jobs", {}):
            if isinstance(record[2], dict) and record[2].get("jobs"):
                source.findings.note(
                    "Nested jobs use their parent job's cores, so only the parent job was stored."
                )
            yield record

    batches = list(map(scheduler_batch, job_batches(top_level(), _job)))
    unfinished = any(batch.rows["state"].isin(["pending", "running"]).any() for batch in batches)
    return as_listing(batches, source) if unfinished or not batches else iter(batches)


def _job(record: Any) -> dict[str, Any]:
    """The id is kept in decimal, which every Flux command takes. Monitors see it in base 58."""
    if not re.fullmatch(r"[0-9]{1,20}", str(record["id"])):
        raise RowError.is_not(record["id"], "a job id")
    job_id = int(record["id"])
    phase = _STATES.get(record["state"], record["state"])
    if phase not in _STATES.values():
        raise RowError.is_not(phase, "a state")
    result = _RESULTS.get(record.get("result"), record.get("result"))
    outcome = result.lower().replace("canceled", "cancelled") if result in _RESULTS.values() else None
    start, waiting = positive(record.get("t_run")), phase in _REASONS
    return {
        "job_id": str(job_id),
        "raw_id": _in_base58(job_id),
        "submit": positive(record["t_submit"]),
        "start": start,
        "end": positive(record.get("t_cleanup") or record.get("t_inactive")),
        "state": "pending" if waiting else outcome if phase == "INACTIVE" else "running",
        "user": text(record.get("username") or record.get("userid")),
        "account": text(record.get("bank") or record.get("project")),
        "queue": text(record.get("queue")),
        "name": text(record.get("name")),
        "workdir": text(record.get("cwd")),
        "nodes": positive(record.get("nnodes")),
        "cpus": positive(record.get("ncores") or record.get("ntasks")),
        "allocated_cpus": positive(record.get("ncores") if start > 0 else None),
        "requested_seconds": positive(record.get("duration")),
        "limit_seconds": _limit_seconds(record, start),
        "priority": number(record.get("priority")),
        "pending_reason": ("held" if record.get("urgency") == 0 else _REASONS[phase]) if waiting else None,
        "dependency": text(",".join(map(_dependency, record.get("dependencies") or ()))),
    }


def _limit_seconds(record: Any, start: float) -> float:
    """A running job's limit is changed by moving its expiration. A duration of 0 is no limit."""
    expiration = positive(record.get("expiration"))
    if expiration > start:
        return float(round(expiration - start))
    return number(record.get("duration")) or math.inf


def _in_base58(job_id: int) -> str:
    digits = ""
    while job_id or not digits:
        job_id, digit = divmod(job_id, 58)
        digits = _BASE58[digit] + digits
    return "\N{LATIN SMALL LETTER F WITH HOOK}" + digits


def _dependency(dependency: str) -> str:
    """In Slurm's words, which the forecast reads."""
    kind, other = dependency.replace(":", "=", 1).partition("=")[::2]
    kind, job_id = _DEPENDENCIES.get(kind, kind), _job_number(other)
    return f"{kind}:{job_id}" if kind in _DEPENDENCIES.values() and job_id is not None else dependency


def _job_number(job_id: str) -> int | None:
    """Flux takes an id in decimal, in hexadecimal with `0x` or with dots, or in base 58 after an f."""
    if re.fullmatch(r"[0-9]{1,20}", job_id):
        return int(job_id)
    if re.fullmatch(r"0x[0-9a-f]{1,16}|([0-9a-f]{4}\.){3}[0-9a-f]{4}", job_id):
        return int(job_id.replace(".", ""), 16)
    if not re.fullmatch(f"[f\N{LATIN SMALL LETTER F WITH HOOK}][{_BASE58}]{{1,11}}", job_id):
        return None
    return sum(_BASE58.index(digit) * 58**power for power, digit in enumerate(reversed(job_id[1:])))
