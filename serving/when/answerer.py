"""Answers from the service's own history of a site. The store is asked only for what that lacks, and may be down."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

import numpy as np
import pandas as pd

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.forecast import clock
from jobcast.forecasting.outliers import ARRAY_TASKS
from jobcast.jobs import is_queued, is_running, is_waiting
from jobcast.serving.champions import Champions, NotFoundError, SiteState
from jobcast.serving.when import finding, statuses
from jobcast.serving.when.outlook import Outlook
from jobcast.serving.when.poll import OUTLOOK_SECONDS, Clock, doubts, known_cluster, queue_identity
from jobcast.store.database import open_database
from jobcast.store.listings import listed_until
from jobcast.store.named import jobs_named
from jobcast.store.sites import site_info
from jobcast.targets import RUNTIME, WAIT
from jobcast.units import format_duration
from jobcast.when import JobStatus, When

T = TypeVar("T")

STORE_SECONDS = 3.0


class WhenAnswerer:
    """For one caller at a time. With `store_seconds` of None, it waits for the store however long that takes."""

    def __init__(self, champions: Champions, store_seconds: float | None = STORE_SECONDS) -> None:
        self._champions, self._home, self._store_seconds = champions, champions.home, store_seconds
        self._listed_at: dict[str, float] = {}
        self._waiting: dict[str, tuple[object, statuses.WaitingJobs]] = {}
        self._readers: dict[str, threading.Thread] = {}

    def answer(self, site: str, job_id: str, user: str | None = None) -> When:
        """With a `user`, the jobs of all others are unknown."""
        state, has_store = self._latest_state(site)
        now = Clock.of(state.history, self._listed_at.get(site, 0))
        settings, job_id = self._home.settings.site(site), finding.plain_id(job_id)
        timezone = settings.timezone or (state.info.timezone if state.info else None)
        jobs = self._jobs(site, state.history, job_id, user, has_store)
        if jobs.empty:
            raise NotFoundError(_not_found(site, job_id, user, now, timezone))
        notes = []
        if len(jobs) > ARRAY_TASKS:
            notes.append(
                f"Only {ARRAY_TASKS:,} of its {len(jobs):,} tasks are listed. Ask for others by their ids."
            )
            jobs = jobs.take(np.sort(np.argsort(~is_queued(jobs), kind="stable")[:ARRAY_TASKS]))
        running, waiting = is_running(jobs), is_waiting(jobs)
        queued = running | waiting
        found = [] if queued.all() else statuses.of_past_jobs(jobs[~queued])
        if running.any():
            table = state.history.table_of(jobs["row"][running].to_numpy(np.int64))
            found += statuses.of_running_jobs(state, table, now.moment)
        if waiting.any():
            found += self._of_waiting_jobs(site, state, jobs[waiting], timezone, notes)
        age = max(time.time() - now.polled_at, 0) // 1
        is_old = not now.is_live or age > 3600 * settings.forecast.stale_after_hours
        moment = now.moment if now.is_live else math.ceil(time.time())
        if not now.is_live and queued.any():
            found = [statuses.brought_forward(job, now.moment, moment) for job in found]
            notes.append(
                f"The data ends on {clock(now.polled_at, timezone)}, and this is how things stood then. "
                "The job may have started or ended since."
            )
        elif is_old and any(job.status != "finished" for job in found):
            notes.append(f"No new data has come for {format_duration(age)}, so much may have changed.")
        if not has_store:
            notes.append("The store does not answer, so later polls may be missing.")
        return When(
            moment=moment,
            timezone=timezone,
            stale=is_old or not has_store,
            jobs=sorted(found, key=lambda job: (len(job.job_id), job.job_id)),
            live=now.is_live,
            polled_at=now.polled_at,
            age_seconds=age,
            models={
                name: state.models[name].model.name
                for name in (RUNTIME.name, WAIT.name)
                if name in state.models
            },
            notes=notes,
        )

    def _latest_state(self, site: str) -> tuple[SiteState, bool]:
        """It does not wait for the service's next refresh. Also whether the store answered."""
        held = self._champions.state(site)

        def caught_up() -> SiteState:
            engine = open_database(self._home)
            listed_at = listed_until(engine, site)
            is_latest = site_info(engine, site).revision == held.revision and "store" not in held.faults
            state = held if is_latest else self._champions.refresh(site)
            if "store" not in state.faults:
                self._listed_at[site] = listed_at
            return state

        state = self._from_store(site, caught_up)
        return state or held, state is not None and "store" not in state.faults

    def _from_store(self, site: str, read: Callable[[], T]) -> T | None:
        """None if the store fails or is slow. While one reading hangs, no other is begun."""
        if site in self._readers and self._readers[site].is_alive():
            return None
        outcome: Future[T] = Future()

        def attempt() -> None:
            with suppress(Exception):  # The service's refresh reports what is wrong with the store.
                outcome.set_result(read())

        self._readers[site] = threading.Thread(target=attempt, daemon=True)
        self._readers[site].start()
        self._readers[site].join(self._store_seconds)
        return outcome.result() if outcome.done() else None

    def _jobs(
        self, site: str, history: History, job_id: str, user: str | None, has_store: bool
    ) -> pd.DataFrame:
        """Their `COLUMNS`, and for those that the history holds, their `row` in it."""
        rows = finding.candidates(history, job_id)
        table = pd.DataFrame({name: history.column(name)[rows] for name in finding.COLUMNS} | {"row": rows})
        held = finding.named(_of_user(table, user), job_id)
        if held.empty and not has_store:
            raise JobcastError("The store is down, and the service does not hold that job.")
        if history.is_whole or not has_store or held["job_id"].tolist() == [job_id]:
            return held
        stored = self._from_store(
            site, lambda: jobs_named(open_database(self._home), site, job_id, finding.COLUMNS)
        )
        if stored is None:
            return self._jobs(site, history, job_id, user, has_store=False)
        older = stored[~is_queued(stored) & ~stored["job_id"].isin(held["job_id"])]
        both = pd.concat([older, held], ignore_index=True).sort_values("submit", kind="stable")
        return finding.named(_of_user(both, user), job_id)

    def _of_waiting_jobs(
        self, site: str, state: SiteState, jobs: pd.DataFrame, timezone: str | None, notes: list[str]
    ) -> list[JobStatus]:
        listed_at = self._listed_at.get(site, 0)
        moment = Clock.of(state.history, listed_at).moment
        poll = listed_at, queue_identity(state)
        held = self._waiting.get(site)
        if held is None or held[0] != poll or moment > held[1].moment + OUTLOOK_SECONDS:
            cluster, known = known_cluster(self._home, site, state)
            outlook = Outlook(state, cluster, moment, self._home.settings.site(site).forecast)
            held = self._waiting[site] = poll, statuses.WaitingJobs(outlook, timezone, known)
        notes += doubts(state, held[1].known)
        return held[1].statuses(state, jobs, Clock.of(state.history, listed_at).moment)


def _of_user(jobs: pd.DataFrame, user: str | None) -> pd.DataFrame:
    return jobs if user is None else jobs[jobs["user"].isin([user])]


def _not_found(site: str, job_id: str, user: str | None, now: Clock, timezone: str | None) -> str:
    job = f"Job {job_id}" if user is None else f"Job {job_id} of {user}"
    if not now.is_live:
        return f"{job} is not in the log of {site}, which ends on {clock(now.polled_at, timezone)}."
    return (
        f"{job} is not in the queue or the log of {site}. "
        f"The latest data is {format_duration(max(time.time() - now.polled_at, 0))} old. "
        "If you have just submitted the job, ask again after the next poll."
    )
