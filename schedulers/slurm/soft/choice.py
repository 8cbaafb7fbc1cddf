"""Which jobs may have a soft limit, by what the job itself shows. Deciding touches nothing."""

from jobcast.schedulers.slurm.changes import is_named_for_limits
from jobcast.schedulers.slurm.queue import QueuedJob
from jobcast.schedulers.slurm.soft.commands import has_note
from jobcast.settings.slurm import SlurmSettings

# squeue prints no longer limit, so the prolog could not check it.
_LONGEST_SECONDS = 365 * 86_400
# In a federation, the bits of a job's id from here up name its cluster. Such a job may start on another cluster,
# which may lack the prolog, and where no poll sees it.
_FIRST_FEDERATED_ID = 2**26


def is_named(job: QueuedJob, settings: SlurmSettings) -> bool:
    """Whether the settings ask for it. Where `limits` is on for a job, that decides its limit."""
    partitions = settings.soft_limit_partitions
    return (not partitions or set(job.partition.split(",")) <= set(partitions)) and not (
        settings.limits == "on" and is_named_for_limits(job, settings)
    )


def objection(job: QueuedJob) -> str | None:
    """Why this waiting job must keep its request."""
    objections = {
        "it is a heterogeneous job": "+" in job.id,
        "it may start on another cluster of the federation": int(job.raw_id) >= _FIRST_FEDERATED_ID,
        "it is interactive or cannot be requeued": not job.can_requeue,
        "it has no time limit": not 0 < (job.limit_seconds or 0) <= _LONGEST_SECONDS,
        "it has a --time-min or a --deadline": job.min_seconds or job.has_deadline,
        "it is in a reservation": job.reservation,
        "it has --exclude and no account": job.excluded_nodes and not job.account,
        "it has started with a soft limit before": job.soft and not job.soft.soft_minutes,
        "another tool has written its AdminComment": job.admin_comment and not job.soft,
        "this Slurm has no squeue --json, so its Extra cannot be seen": job.extra is None,
        "its Extra is in use": job.extra and not has_note(job),
    }
    return next((reason for reason, holds in objections.items() if holds), None)
