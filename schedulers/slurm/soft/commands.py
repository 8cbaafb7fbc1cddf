"""Lowers a limit and gives it back, in ways that are safe whenever they are interrupted."""

from contextlib import suppress
from dataclasses import replace

from jobcast.errors import InputError
from jobcast.schedulers.slurm.controller import Slurm, is_unreachable
from jobcast.schedulers.slurm.queue import QueuedJob
from jobcast.schedulers.slurm.soft.record import SoftRecord

# The prolog gets a job's Extra without asking slurmctld. If slurmctld does not answer, it holds back only the
# jobs whose Extra begins like this.
NOTE = "jobcast: soft"


def lower(slurm: Slurm, job: QueuedJob, minutes: int) -> None:
    """One update writes the limit and its record, and it fails whole if the job has started meanwhile."""
    assert job.limit_seconds is not None
    record = SoftRecord(job.limit_seconds // 60, minutes, job.restarts, job.soft.rest if job.soft else "")
    note = (
        f"{NOTE} limit, for backfill. The job gets its {record.request_minutes} minutes back when it starts."
    )
    # These change nothing. But Slurm accepts them only for a waiting job, and checks that before all else.
    if_waiting = {"Account": job.account} if job.account else {"ExcNodeList": ""}
    values = {**if_waiting, "AdminComment": record, "TimeLimit": minutes, "Extra": note}
    try:
        slurm.update_together(job, values)
    except InputError as error:
        if is_unreachable(error):
            raise
        # Some tasks of an array may have been lowered, while others had started.
        if not _check(slurm, job, record):
            raise
    else:
        if not _check(slurm, job, record):
            raise InputError("scontrol", "Slurm did not keep the soft limit and its record as they were sent")


def _check(slurm: Slurm, job: QueuedJob, record: SoftRecord) -> bool:
    """Whether the update took. A job_submit plugin may alter it, and the prolog would take that for a user's edit."""
    assert job.limit_seconds is not None
    took = False
    for fresh in slurm.records_of(job.submission if job.array else job.raw_id):
        if fresh.soft in (record, replace(record, soft_minutes=0)):
            took |= fresh.is_lowered or not fresh.is_waiting
        is_same = fresh.raw_id == job.raw_id and (fresh.is_waiting or fresh.is_running)
        if is_same and (fresh.limit_seconds or 0) < job.limit_seconds:
            slurm.update_together(fresh, {"TimeLimit": record.request_minutes, "Extra": ""})
            return False
    return took


def give_back(slurm: Slurm, job: QueuedJob, minutes: int) -> None:
    """The record keeps its soft limit: a backfill pass that is under way can write the old limit again."""
    slurm.update_together(job, {"TimeLimit": minutes} | _without_note(job))


def close(slurm: Slurm, job: QueuedJob) -> None:
    """Notes in the record that a start which the prolog missed has been dealt with."""
    assert job.soft is not None
    record = replace(job.soft, soft_minutes=0) if job.is_running else replace(job.soft, restarts=job.restarts)
    with suppress(InputError):  # It has ended since, or else the next poll tries again.
        slurm.update_together(job, {"AdminComment": record} | _without_note(job))


def has_note(job: QueuedJob) -> bool:
    return (job.extra or "").startswith(NOTE)


def has_lost_record(job: QueuedJob) -> bool:
    """The prolog sends such a job back to the queue each time that it starts."""
    return has_note(job) and not job.soft and (job.is_waiting or job.is_running)


def _without_note(job: QueuedJob) -> dict[str, object]:
    return {"Extra": ""} if has_note(job) else {}
