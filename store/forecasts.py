"""Keeps forecasts and their scores."""

import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    Connection,
    Engine,
    ScalarSelect,
    Select,
    Text,
    cast,
    delete,
    exists,
    func,
    insert,
    select,
    update,
)

from jobcast.forecast import Burst, Forecast, JobForecast, Range, Score
from jobcast.home import Home
from jobcast.store.announcements import forget_announced_jobs
from jobcast.store.database import consistent_view, open_database
from jobcast.store.pruning.steps import delete_rows
from jobcast.store.schema.forecasts import RANGE_COLUMNS, announced_bursts, forecast_jobs, forecasts
from jobcast.store.sites import site_info
from jobcast.units import format_duration

# A forecast is scored within its horizon, a week at most, and another week. Only the latest may wait for longer.
UNSCORED_SECONDS, MANY_UNSCORED = 15 * 86_400, 200
# Four weeks of hourly forecasts.
MOST_RECORDS = 28 * 24


class QueueSummary(NamedTuple):
    """A forecast's jobs by status, and when the median waiting job should start."""

    counts: dict[str, int]
    median_start: float | None


def save_forecast(engine: Engine, forecast: Forecast, record: bytes | None = None) -> None:
    """It replaces an earlier forecast of the same moment. `record` is for the calibration of later ones."""
    site_id = site_info(engine, forecast.site).id
    with engine.begin() as connection:
        connection.execute(delete(forecasts).filter_by(site_id=site_id, moment=forecast.moment))
        row = insert(forecasts).values(
            site_id=site_id,
            moment=forecast.moment,
            made_at=forecast.made_at,
            live=forecast.live,
            horizon_end=forecast.moment + 3600 * forecast.horizon_hours,
            document=forecast.model_dump(exclude={"jobs", "score", "stale", "stale_reason"}),
            record=record,
        )
        number = connection.scalar(row.returning(forecasts.c.id))
        rows = [_job_row(job) | {"forecast_id": number, "place": n} for n, job in enumerate(forecast.jobs)]
        if rows:
            connection.execute(insert(forecast_jobs), rows)


def load_forecast(
    engine: Engine, site: str, moment: float | None = None, with_jobs: bool = True
) -> Forecast | None:
    """The forecast of `moment`, or else the latest."""
    site_id = site_info(engine, site).id
    wanted = forecasts.c.id == _latest_id(site_id) if moment is None else forecasts.c.moment == moment
    query = select(forecasts).filter_by(site_id=site_id).where(wanted)
    with consistent_view(engine) as connection:
        row = connection.execute(query).first()
        if row is None:
            return None
        jobs = _jobs(connection, row.id) if with_jobs else []
        scored = select(forecasts.c.score).filter_by(site_id=site_id).where(forecasts.c.score.is_not(None))
        scored = scored.where(forecasts.c.moment <= row.moment).order_by(forecasts.c.moment.desc())
        score = connection.scalar(scored.limit(1))
    return Forecast(**row.document, jobs=jobs, score=score, stale=bool(row.failure), stale_reason=row.failure)


def earlier_records(engine: Engine, site: str, moment: float) -> list[bytes]:
    """Of the latest forecasts before `moment`, oldest first."""
    own = forecasts.c
    query = select(own.record).filter_by(site_id=site_info(engine, site).id)
    query = query.where(own.record.is_not(None), own.moment < moment).order_by(own.moment.desc())
    with engine.connect() as connection:
        return list(connection.scalars(query.limit(MOST_RECORDS)))[::-1]


def latest_forecast(home: Home, site: str, with_jobs: bool = True) -> Forecast | None:
    """The one that is served. That of a live queue also goes stale with age."""
    forecast = load_forecast(open_database(home), site, with_jobs=with_jobs)
    return forecast and aged(home, forecast)


def aged(home: Home, forecast: Forecast) -> Forecast:
    """The same, or a stale copy if the next one is overdue."""
    age = time.time() - forecast.moment
    most = 3600 * home.settings.site(forecast.site).forecast.stale_after_hours
    if not forecast.live or forecast.stale or age <= most:
        return forecast
    reason = f"No forecast has been made for {format_duration(age)}."
    return forecast.model_copy(update={"stale": True, "stale_reason": reason})


def latest_identity(engine: Engine, site: str) -> tuple[object, ...] | None:
    """It is quick, and changes whenever the latest forecast does: by a new one, a failure, a score or an erasure."""
    site_id, own, others = site_info(engine, site).id, forecasts.c, forecasts.alias()
    jobs = select(func.count()).where(forecast_jobs.c.forecast_id == own.id)
    scored = select(func.max(others.c.moment)).where(others.c.site_id == site_id, others.c.score.is_not(None))
    size = func.length(cast(own.document, Text))
    query = select(own.id, own.made_at, own.failure, size, jobs.scalar_subquery(), scored.scalar_subquery())
    with engine.connect() as connection:
        row = connection.execute(query.where(own.id == _latest_id(site_id))).first()
    return tuple(row) if row else None


def latest_queue(engine: Engine, site: str) -> QueueSummary:
    """Of the latest forecast, without reading its jobs one by one."""
    own = forecast_jobs.c
    ours = own.forecast_id == _latest_id(site_info(engine, site).id)
    starts = select(own.start_p50).where(ours, own.status == "waiting").order_by(own.start_p50)
    with consistent_view(engine) as connection:
        rows = connection.execute(select(own.status, func.count()).where(ours).group_by(own.status))
        counts = dict(rows.tuples().all())
        middle = max(counts.get("waiting", 0) - 1, 0) // 2
        return QueueSummary(counts, connection.scalar(starts.offset(middle).limit(1)))


def mark_stale(engine: Engine, site: str, reason: str) -> bool:
    """Whether there was a forecast to mark."""
    latest = _latest_id(site_info(engine, site).id)
    with engine.begin() as connection:
        marked = connection.execute(update(forecasts).where(forecasts.c.id == latest).values(failure=reason))
    return marked.rowcount > 0


def unscored(engine: Engine, site: str, until: float) -> Sequence[tuple[float, float]]:
    """The moment and the horizon's end of each forecast that has no score and had run out by `until`."""
    query = select(forecasts.c.moment, forecasts.c.horizon_end).filter_by(site_id=site_info(engine, site).id)
    query = query.where(forecasts.c.score.is_(None), forecasts.c.horizon_end <= until)
    with engine.connect() as connection:
        return [(moment, end) for moment, end in connection.execute(query)]


def save_score(engine: Engine, site: str, score: Score) -> None:
    scored = update(forecasts).filter_by(site_id=site_info(engine, site).id, moment=score.moment)
    with engine.begin() as connection:
        connection.execute(scored.values(score=score.model_dump()))


def prune_forecasts(engine: Engine, site: str, before: float) -> int:
    """Deletes the forecasts made before `before`, but for the one being served, and says how many.

    Younger ones that are overdue for a score go too, since a site whose logs have stalled would pile them up.
    """
    site_id, now, own = site_info(engine, site).id, time.time(), forecasts.c
    over = announced_bursts.c.end < min(before, now)
    delete_rows(engine, announced_bursts, announced_bursts.c.site_id == site_id, over)
    others = _not_served(site_id)
    unscored_ones = others.where(own.score.is_(None)).order_by(own.id.desc())
    with engine.connect() as connection:
        old = set(connection.scalars(others.where(own.made_at < before)))
        many = connection.scalar(unscored_ones.offset(MANY_UNSCORED).limit(1)) or 0
        old.update(
            connection.scalars(unscored_ones.where(own.id <= many, own.made_at < now - UNSCORED_SECONDS))
        )
    for number in sorted(old):
        delete_rows(engine, forecasts, own.id == number)
    return len(old)


def prune_forecast_jobs(engine: Engine, site: str) -> int:
    """A forecast that has its score, and is not served, has no more use for its jobs. Returns how many went."""
    has_jobs = exists().where(forecast_jobs.c.forecast_id == forecasts.c.id)
    done = _not_served(site_info(engine, site).id).where(forecasts.c.score.is_not(None), has_jobs)
    with engine.connect() as connection:
        numbers = connection.scalars(done).all()
    return sum(
        delete_rows(engine, forecast_jobs, forecast_jobs.c.forecast_id == number) for number in numbers
    )


def forget_user(engine: Engine, site: str, user: str, job_ids: Collection[str] = ()) -> int:
    """Takes a user's jobs out of every forecast, as causes of bursts too, and says how many rows that was.

    `job_ids` are the user's, for the forecasts whose jobs have been pruned.
    """
    site_id = site_info(engine, site).id
    own = select(forecasts.c.id).filter_by(site_id=site_id)
    theirs = delete(forecast_jobs).filter_by(user=user).where(forecast_jobs.c.forecast_id.in_(own))
    with engine.begin() as connection:
        rows = connection.scalars(theirs.returning(forecast_jobs.c.job_id)).all()
        gone = {*rows, *job_ids}
        for number in connection.scalars(own).all():
            document: Any = connection.scalar(select(forecasts.c.document).filter_by(id=number))
            bursts = [Burst(**burst) for burst in document["io"]["bursts"]] if document["io"] else []
            if (rest := [burst.without_user(user, gone) for burst in bursts]) != bursts:
                document["io"]["bursts"] = [burst.model_dump() for burst in rest]
                connection.execute(update(forecasts).filter_by(id=number).values(document=document))
        forget_announced_jobs(connection, site_id, gone)
    return len(rows)


def _latest_id(site_id: int) -> ScalarSelect[int]:
    """A look at a past moment does not displace the forecast of a live queue."""
    order = forecasts.c.live.desc(), forecasts.c.id.desc()
    latest = select(forecasts.c.id).filter_by(site_id=site_id).order_by(*order).limit(1)
    return latest.correlate(None).scalar_subquery()


def _not_served(site_id: int) -> Select[int]:
    return select(forecasts.c.id).filter_by(site_id=site_id).where(forecasts.c.id != _latest_id(site_id))


def _job_row(job: JobForecast) -> dict[str, Any]:
    row = job.model_dump()
    ranges = {event: row.pop(event) or {} for event in ("start", "end")}
    return row | {name: ranges[name[:-4]].get(name[-3:]) for name in RANGE_COLUMNS}


def _jobs(connection: Connection, forecast_id: int) -> list[JobForecast]:
    query = select(forecast_jobs).filter_by(forecast_id=forecast_id).order_by(forecast_jobs.c.place)

    def times(row: Any, event: str) -> Range | None:
        levels = {level: row[f"{event}_{level}"] for level in Range.model_fields}
        return None if levels["p50"] is None else Range(**levels)

    rows = connection.execute(query).mappings()
    return [JobForecast(**row, start=times(row, "start"), end=times(row, "end")) for row in rows]
