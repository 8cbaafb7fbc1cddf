"""The bounded parts of the store that training and its checks read."""

import hashlib
from functools import partial

import numpy as np
import pandas as pd

from jobcast.features.history import History, Queries
from jobcast.home import Home
from jobcast.jobs import (
    ADDED_COLUMNS,
    COLUMNS,
    TEXT_COLUMNS,
    Floats,
    as_it_stood,
    is_queued,
    job_table,
    last_moments,
)
from jobcast.models.replay import Recall
from jobcast.recent import kept_rows
from jobcast.store.database import open_database
from jobcast.store.history import load_history
from jobcast.store.jobs import load_jobs

SAMPLE_JOBS = 2_000
# A forecast of a past moment asks each time whether its models are current, so that must be cheap.
PAST_FINGERPRINT_JOBS = 50_000
_HASHED_AT_ONCE = 20_000


def training_history(home: Home, site: str, until: float | None = None) -> History:
    """The latest `window_jobs` and the queue, and before them the history that the service had at that time."""
    engine, window = open_database(home), _window(home, site)
    jobs = load_jobs(engine, site, columns=["id", *COLUMNS], until=until, latest=window)
    if len(jobs) >= window:
        earlier = load_history(engine, site, home.settings.site(site).history_jobs, _left(jobs).min()).jobs
        jobs = pd.concat([earlier[~earlier["id"].isin(jobs["id"])], jobs], ignore_index=True)
    jobs = jobs.drop(columns="id")
    return History(jobs if until is None else as_it_stood(jobs, until))


def outline(home: Home, site: str) -> History:
    """The latest `window_jobs` with almost no text: enough to tell which targets can be trained."""
    columns = [name for name in COLUMNS if name not in TEXT_COLUMNS or name in ("job_id", "state")]
    return History(
        job_table(load_jobs(open_database(home), site, columns=columns, latest=_window(home, site)))
    )


def sample_history(home: Home, site: str) -> History:
    """Enough jobs for a test request."""
    return History(load_jobs(open_database(home), site, latest=SAMPLE_JOBS))


def fingerprint(history: History) -> str:
    """Equal for equal job tables, in whatever order they were ingested. An added column counts once it is used."""
    unused = [name for name in ADDED_COLUMNS if history.table[name].isna().all()]
    table, digest = history.table.drop(columns=unused), hashlib.sha256()
    # Hashing makes a copy of each script.
    for first in range(0, len(table), _HASHED_AT_ONCE):
        part = table.iloc[first : first + _HASHED_AT_ONCE]
        digest.update(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes())
    return digest.hexdigest()[:16]


def past_sample(home: Home, site: str, until: float) -> History:
    """The jobs whose fingerprint tells whether the models of a past moment are current."""
    jobs = load_jobs(open_database(home), site, until=until, latest=PAST_FINGERPRINT_JOBS)
    return History(as_it_stood(jobs, until))


def as_served(history: History, history_jobs: int, every: int) -> Recall | None:
    """What a service that keeps `history_jobs` would have left of `history`. None if it would keep all."""
    return Recall(every, partial(_kept, history, history_jobs)) if len(history) > history_jobs else None


def _kept(history: History, most: int, queries: Queries) -> History:
    """The service's history at the first of `queries`, and all that was submitted up to the last."""
    users = history.cached("user codes", lambda: pd.factorize(history.jobs.user)[0])
    left = history.cached("leaving times", lambda: _left(history.table))
    stop = int(np.searchsorted(history.jobs.submit, queries.jobs.submit[-1], side="right"))
    kept = kept_rows(users[:stop], np.where(left < queries.as_of[0], left, np.inf)[:stop], most)
    return History(history.table.take(np.flatnonzero(kept)))


def _left(jobs: pd.DataFrame) -> Floats:
    """When each job left the queue; infinite if it is still there."""
    return np.where(is_queued(jobs), np.inf, last_moments(jobs))


def _window(home: Home, site: str) -> int:
    """Twice the service's history at least, so that the thinned-out jobs before it all fall in the warm-up."""
    settings = home.settings.site(site)
    return max(settings.training.window_jobs, settings.training.fit_jobs, 2 * settings.history_jobs)
