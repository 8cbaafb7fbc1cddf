"""Who is first in each partition's line. Soft limits let other jobs delay that job, so its time there is counted."""

import re
from collections.abc import Mapping, Sequence

from jobcast.schedulers.slurm.queue import QueuedJob

# What Slurm says of a job that waits for nothing but its turn.
_IN_LINE = ("", "None", "Priority", "Resources")


def first_in_line(
    queue: Sequence[QueuedJob], before: Mapping[str, float], now: float
) -> tuple[dict[str, float], dict[str, float]]:
    """Since when each partition's first job has been first, and the `before` for the next call.

    A job's time runs from when it was first seen at the head, even if another job passes it for a while.
    """
    line = [job for job in queue if job.is_waiting and job.priority and not job.reservation]
    line = [job for job in line if job.reason in _IN_LINE and (job.eligible or 0) <= now]
    line.sort(
        key=lambda job: (-job.priority, [int(number) for number in re.findall(r"\d+", _next_task(job))])
    )
    firsts = {name: _next_task(job) for job in reversed(line) for name in job.partition.split(",")}
    waiting = {_next_task(job) for job in queue if job.is_waiting}
    since = dict.fromkeys(firsts.values(), now) | {key: at for key, at in before.items() if key in waiting}
    return {name: since[key] for name, key in firsts.items()}, since


def _next_task(job: QueuedJob) -> str:
    """An array whose tasks keep starting is not being delayed."""
    return re.sub(r"\[(\d+).*", r"\1", job.id)
