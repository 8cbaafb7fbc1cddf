"""Flux: `flux jobs --json`, and the job-list service's raw records."""

import re
from collections.abc import Iterator
from typing import Any

from jobcast.ingest.batches import Batch, Record, RowError, job_batches
from jobcast.ingest.logs.queues import as_listing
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
        return job_batches(loose_records(source), _job)

    def top_level() -> Iterator[Record]:
        for record in records_under(source, "jobs", {}):
            if isinstance(record[2], dict) and record[2].get("jobs"):
                source.findings.note(
                    "Nested jobs use their parent job's cores, so only the parent job was stored."
                )
            yield record

    batches = list(job_batches(top_level(), _job))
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
        "priority": number(record.get("priority")),
        "pending_reason": ("held" if record.get("urgency") == 0 else _REASONS[phase]) if waiting else None,
        "dependency": text(",".join(map(_dependency, record.get("dependencies") or ()))),
    }


def _in_base58(job_id: int) -> str:
    digits = ""
    while job_id or not digits:
        job_id, digit = divmod(job_id, 58)
        digits = _BASE58[digit] + digits
    return "\N{LATIN SMALL LETTER F WITH HOOK}" + digits


def _dependency(dependency: str) -> str:
    """In Slurm's words, which the forecast reads."""
    kind, _, other = dependency.partition("=")
    if kind not in _DEPENDENCIES or not set(other[1:]) <= set(_BASE58):
        return dependency
    job_id = 0
    for digit in other[1:12]:
        job_id = job_id * 58 + _BASE58.index(digit)
    return f"{_DEPENDENCIES[kind]}:{job_id}"
