"""Notes that name the jobs which could not be treated like the others."""

from collections import defaultdict
from collections.abc import Iterable

# A job's id, and what was done with it.
Remark = tuple[str, str]

JOBS_NAMED = 10


def notes_of(remarks: Iterable[Remark]) -> list[str]:
    """One for each thing that was done."""
    jobs: dict[str, dict[str, None]] = defaultdict(dict)
    for job_id, what in remarks:
        jobs[what][job_id] = None
    return [f"{_named(list(job_ids))}: {what.rstrip('.')}." for what, job_ids in jobs.items()]


def _named(job_ids: list[str]) -> str:
    named = f"{'Jobs' if len(job_ids) > 1 else 'Job'} {', '.join(job_ids[:JOBS_NAMED])}"
    return f"{named} and {len(job_ids) - JOBS_NAMED:,} more" if len(job_ids) > JOBS_NAMED else named
