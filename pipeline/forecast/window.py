"""Reads as much of a site as one forecast needs, so that its cost does not follow the history's size."""

import math
import time
from dataclasses import replace

import numpy as np
import pandas as pd

from jobcast.forecasting.futures import BORROWED_DAYS, DAY
from jobcast.forecasting.outliers import cut_down, without_excess_tasks, without_future
from jobcast.forecasting.snapshot import Situation, failed_ids, queue_of
from jobcast.home import Home
from jobcast.jobs import COLUMNS, TEXT_COLUMNS, USAGE_COLUMNS, is_queued, last_moments, latest_moment
from jobcast.pipeline.forecast.site import Site
from jobcast.remarks import Remark
from jobcast.simulation.dependencies import conditions
from jobcast.store.database import Database, open_database
from jobcast.store.io_series import load_known_io
from jobcast.store.jobs import job_counts, jobs_by_id, load_jobs
from jobcast.targets import IO_TARGETS

WINDOW_JOBS = 150_000
# However busy a site is, there must be whole days to borrow and to fit the IO threshold to.
SHORTEST_WINDOW_DAYS = 2
SERIES_DAYS = BORROWED_DAYS + 2

# These matter only for the queued jobs.
_DETAILS = (
    *("name", "script", "workdir", "dependency", "raw_id", "array_index"),
    *("requested_memory_bytes", "interactive", "besteffort"),
)
_UNUSED = [name for name in USAGE_COLUMNS if name not in IO_TARGETS]
_READ = ["id", *(name for name in COLUMNS if name not in (*_DETAILS, *_UNUSED))]


def recent_site(home: Home, name: str, until: float | None = None) -> tuple[Site, list[Remark]]:
    """The queue at `until`, or else today's, and the jobs that left last. Their details are for `situation`."""
    engine, settings = open_database(home), home.settings.site(name).forecast
    least_seconds = DAY * max(SHORTEST_WINDOW_DAYS, math.ceil(settings.horizon_hours / 24))
    jobs, remarks = load_jobs(engine, name, columns=_READ, until=until, latest=WINDOW_JOBS), list[Remark]()
    since = _complete_since(jobs, np.inf if until is None else until)
    if until is None:
        jobs, remarks = without_future(jobs, time.time())
    if len(jobs) and since > (needed := (latest_moment(jobs) if until is None else until) - least_seconds):
        jobs, since = load_jobs(engine, name, columns=_READ, since=needed, until=until), needed
        if until is None:
            jobs, remarks = without_future(jobs, time.time())
    unknown = {
        column: pd.Series(index=jobs.index, dtype="str" if column in TEXT_COLUMNS else "float64")
        for column in (*_DETAILS, *_UNUSED)
    }
    site = Site.of(home, name, jobs.assign(**unknown))
    logged_until = None if until is None else job_counts(engine, name).latest_moment
    return replace(site, complete_since=since, logged_until=logged_until), remarks


def situation(home: Home, site: Site, moment: float) -> tuple[Situation, list[Remark]]:
    """`site` is from `recent_site`. Jobs that are too large to forecast are cut down."""
    engine = open_database(home)
    series = load_known_io(engine, site.name, moment - SERIES_DAYS * DAY, moment)
    # The jobs' measurements are found by their raw ids, which come with the details.
    now = replace(site, series=series, job_io=None).at(moment)
    past, left_out = without_excess_tasks(now.past)
    past, cut = cut_down(_with_details(engine, site.name, past))
    now = site.with_job_io(replace(now, past=past, queue=queue_of(past)), moment)
    return replace(now, failed_earlier=_failed_earlier(engine, site.name, now)), left_out + cut


def _complete_since(jobs: pd.DataFrame, until: float) -> float:
    """Every job that was in the system after this moment is among `jobs`."""
    last = last_moments(jobs)
    left = last[~is_queued(jobs) & (last < until)]
    return float(left.min()) if len(left) >= WINDOW_JOBS else -np.inf


def _failed_earlier(engine: Database, site: str, now: Situation) -> frozenset[str]:
    """A job may go on waiting for one that failed before the window opens."""
    if now.complete_since == -np.inf:
        return frozenset()
    texts = now.queue["dependency"].dropna().unique()
    awaited = {job_id for text in texts for kind, job_id in conditions(text) or () if kind == "afterok"}
    awaited -= set(now.past["job_id"][now.past["job_id"].isin(awaited)])
    earlier = jobs_by_id(engine, site, awaited, ["job_id", "submit", "end", "state"])
    return failed_ids(earlier[earlier["end"] < now.moment])


def _with_details(engine: Database, site: str, past: pd.DataFrame) -> pd.DataFrame:
    wanted = past.loc[is_queued(past), "job_id"]
    details = jobs_by_id(engine, site, wanted, ["id", *_DETAILS]).set_index("id")
    details = details.reindex(past["id"]).set_axis(past.index)
    return past.assign(**{name: details[name] for name in _DETAILS})
