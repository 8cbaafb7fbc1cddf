"""Remembers which bursts the webhook has been told of, so that nobody is woken twice for one.

Each forecast moves a burst about, so it is known again by the sweep or the job that leads it, or else by its time.
It is not known by its user, whose next sweep is news.
"""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, Connection, Engine, exists, insert, select, update

from jobcast.forecast import Burst
from jobcast.store.frames import among
from jobcast.store.schema.forecasts import announced_bursts
from jobcast.store.sites import site_info

# A burst that has moved by less than this is still the same one.
SAME_BURST_SECONDS = 1800
# Job ids recur.
SAME_JOB_SECONDS = 7 * 86_400
LEADING_SHARE = 0.3

_known = announced_bursts.c
# In place of a job's id: queued jobs were blamed, but none is named.
_SOME_JOBS = ""


def recognise(engine: Engine, site: str, burst: Burst) -> bool:
    """Whether the burst has been announced. If so, its present time is noted, so that it cannot drift into news.

    One that was announced with no queued job to blame is news once more, when there is something to hold.
    """
    site_id, leaders = site_info(engine, site).id, _leaders(burst)
    same_jobs = _known.job_id.in_(leaders) & (_known.end > burst.start - SAME_JOB_SECONDS)
    near = (_known.start <= burst.end + SAME_BURST_SECONDS) & (_known.end >= burst.start - SAME_BURST_SECONDS)
    if burst.hold:
        near &= _known.job_id.is_not(None)
    with engine.begin() as connection:
        if _any(connection, site_id, same_jobs):
            _note(connection, site_id, burst, leaders)
        elif _any(connection, site_id, near):
            # Nobody has been told of its jobs, so a later burst of theirs is news.
            _note(connection, site_id, burst, [])
        else:
            return False
    return True


def record_announcement(engine: Engine, site: str, burst: Burst) -> None:
    site_id = site_info(engine, site).id
    with engine.begin() as connection:
        _note(connection, site_id, burst, _leaders(burst) or ([_SOME_JOBS] if burst.hold else []))


def forget_announced_jobs(connection: Connection, site_id: int, job_ids: Collection[str]) -> None:
    """Their bursts stay announced."""
    own = update(announced_bursts).filter_by(site_id=site_id)
    connection.execute(own.where(among(connection, _known.job_id, job_ids)).values(job_id=_SOME_JOBS))


def _leaders(burst: Burst) -> list[str]:
    """The heaviest job, or the two ends of the heaviest sweep. The last outlives the others in the queue."""
    parts = [(sweep.share, [sweep.first_job_id, sweep.last_job_id]) for sweep in burst.sweeps]
    parts += [(cause.share, [cause.job_id]) for cause in burst.causes]
    share, job_ids = max(parts, key=lambda part: part[0], default=(0.0, []))
    return job_ids if share >= max(LEADING_SHARE, burst.unsubmitted_share, burst.background_share) else []


def _any(connection: Connection, site_id: int, *conditions: ColumnElement[bool]) -> bool:
    return bool(connection.scalar(select(exists().where(_known.site_id == site_id, *conditions))))


def _note(connection: Connection, site_id: int, burst: Burst, leaders: list[str]) -> None:
    covers = (_known.start <= burst.start) & (_known.end >= burst.end)
    job_ids: Sequence[str | None] = leaders or [None]
    for job_id in job_ids:
        if not _any(connection, site_id, covers, _known.job_id == job_id):
            row = {"site_id": site_id, "start": burst.start, "end": burst.end, "job_id": job_id}
            connection.execute(insert(announced_bursts).values(row))
