"""The queue page, which `/forecast` also shows."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd
from fastapi import APIRouter, Request, Response

from jobcast.errors import JobcastError
from jobcast.forecast import Forecast
from jobcast.jobs import is_queued
from jobcast.reports.queue import (
    STATUSES,
    Found,
    Queue,
    QueuedJob,
    Tally,
    exact_matches,
    looks_like_id,
    name_matches,
    queue_chart,
)
from jobcast.serving.load import OTHER, UNNAMED, Load, SiteLoad, site_load
from jobcast.serving.web.pages import Page, PageError, Web
from jobcast.serving.web.queues import HeldQueue
from jobcast.serving.when import finding, statuses
from jobcast.store.database import DatabaseError, open_database
from jobcast.store.named import jobs_named
from jobcast.when import JobStatus

_LONGEST_SEARCH = 200


@dataclass(frozen=True)
class Search:
    """With no `jobs`, it may have found a user who has none queued, or jobs that the listed queue does not have."""

    text: str
    by: str
    jobs: list[QueuedJob]
    ended: Sequence[JobStatus] = ()
    is_new: bool = False


@dataclass(frozen=True)
class Partition:
    name: str
    running: int
    waiting: int
    stuck: int
    median_start: float | None
    load: Load
    utilisation: float | None
    recent_wait: float | None


def routes(web: Web) -> APIRouter:
    router = web.router()
    web.keep_warm(web.queues.warm)

    @router.get("/queue")
    @router.get("/forecast")
    def queue_page(http: Request) -> Response:
        page = web.page(http)
        held = _held(web, page)
        queue, jobs = held.queue, held.jobs_for(page.viewer)
        text = page.query.get("find", "").replace("\0", "").strip()[:_LONGEST_SEARCH]
        search = _search(web, page, jobs, text) if text else None
        partition, status = page.query.get("partition", ""), page.query.get("status", "")
        status = status if status in STATUSES else ""
        jobs = _narrowed(search.jobs if search else jobs, partition, status)
        is_whole = not (search or partition or status) and page.viewer.user is None
        now, load = queue.now(page.shell), load_of(web, page.site, queue)
        is_stale = is_old(web, page.site, held)
        if is_stale:
            page.alert("Stale")
        elif not queue.is_live:
            page.alert("A past moment")
        if held.is_behind:
            page.expect_news()
        return page.respond(
            "queue_page.html",
            live=True,
            queue=queue,
            held=held,
            now=now,
            is_stale=is_stale,
            is_generated=bool(page.state.info and page.state.info.generated),
            forecast=page.forecast(with_jobs=False) if queue.forecast else None,
            io_forecast=_latest_forecast(web, page.site),
            search=search,
            partition=partition,
            only=status,
            statuses=STATUSES,
            jobs=jobs,
            tally=queue.tally if is_whole else Tally.of(jobs),
            load=load,
            partitions=[] if search else _partitions(queue, load),
            chart=queue_chart(jobs, now, page.timezone) if len(jobs) > 1 else "",
        )

    return router


def load_of(web: Web, site: str, queue: Queue | None) -> SiteLoad:
    """At the moment of this queue, or else as the data ends."""
    moment = queue.moment if queue and queue.forecast else None
    if moment is None and not (now := web.queues.clock(site)).is_live:
        moment = now.moment
    return site_load(web.home, site, web.champions.state(site), moment)


def is_old(web: Web, site: str, held: HeldQueue) -> bool:
    """Whether a live queue was last seen too long ago."""
    hours = web.home.settings.site(site).forecast.stale_after_hours
    return held.queue.is_live and time.time() - held.seen > 3_600 * hours


def _held(web: Web, page: Page) -> HeldQueue:
    try:
        held = web.queues.latest(page.site)
    except TimeoutError:
        text = "The service is working out when each job should start. This page will show it in a moment."
        raise PageError(503, "The queue is not ready yet", text, may_pass=True) from None
    if held is None:
        text = (
            f"The log of {page.site} has no queued jobs, and the site has no forecast yet. "
            "An administrator makes one with this command."
        )
        command = f"jobcast forecast --site {page.site}"
        raise PageError(404, "There is no forecast yet", text, command=command, may_pass=True)
    return held


def _latest_forecast(web: Web, site: str) -> Forecast | None:
    """A live queue is shown even while the store is down."""
    with suppress(JobcastError, DatabaseError):
        return web.forecasts.latest(site, with_jobs=False)
    return None


def _narrowed(jobs: list[QueuedJob], partition: str, status: str) -> list[QueuedJob]:
    if partition:
        jobs = [job for job in jobs if job.queue and partition in job.queue.split(",")]
    if status:
        wanted = ("blocked", "never") if status == "blocked" else (status,)
        jobs = [job for job in jobs if job.status in wanted]
    return jobs


def _search(web: Web, page: Page, jobs: list[QueuedJob], text: str) -> Search:
    """An id or a user wins over any job's name, even if the queue has nothing of it."""
    job_id, history = finding.plain_id(text), page.state.history
    found: Found = exact_matches(jobs, text, job_id)
    if found.jobs:
        return Search(text, *found)
    if page.viewer.may_see(text) and (history.hashes("user") == hash(text)).any():
        return Search(text, "user", [])
    if not (logged := logged_jobs(web, page, job_id)).empty:
        is_new = bool(is_queued(logged).any())
        return Search(text, "id", [], [] if is_new else statuses.of_past_jobs(logged.head(1_000)), is_new)
    by, named = name_matches(jobs, text)
    return Search(text, by or ("id" if looks_like_id(text) else ""), named)


def logged_jobs(web: Web, page: Page, job_id: str) -> pd.DataFrame:
    """The jobs with this id that the viewer may look up."""

    def named(jobs: pd.DataFrame) -> pd.DataFrame:
        return finding.named(jobs[jobs["user"] == page.viewer.user] if page.viewer.user else jobs, job_id)

    history = page.state.history
    rows = finding.candidates(history, job_id)
    held = named(pd.DataFrame({name: history.column(name)[rows] for name in finding.COLUMNS}))
    if held.empty and not history.is_whole and looks_like_id(job_id) and "store" not in page.state.faults:
        with suppress(JobcastError, DatabaseError):
            return named(jobs_named(open_database(web.home), page.site, job_id, finding.COLUMNS))
    return held


def _partitions(queue: Queue, load: SiteLoad) -> list[Partition]:
    """The jobs are counted as the list below counts them."""
    found, by_name = [], {each.name: list[QueuedJob]() for each in load.partitions}
    for name, jobs in queue.by_partition.items():
        by_name.get(name if name in by_name else OTHER if name else UNNAMED, []).extend(jobs)
    for each in load.partitions:
        tally, use = Tally.of(by_name[each.name]), each.use.get(load.unit.name)
        use = use if use and (use.capacity or use.allocated) else each.use.get("core")
        wait = each.recent_waits.median_seconds if each.recent_waits else None
        counts = tally.running, tally.waiting, tally.stuck
        if any(counts) or wait is not None or (use and use.capacity):
            found.append(
                Partition(
                    each.name, *counts, tally.median_start, each, use.utilisation if use else None, wait
                )
            )
    return found if len(found) > 1 else []
