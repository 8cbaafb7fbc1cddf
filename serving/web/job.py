"""One job's page, or one array's: when it should start and why, or how it ended and how efficient it was."""

from contextlib import suppress
from functools import lru_cache

from fastapi import APIRouter, Request, Response

from jobcast.efficiency import Efficiency
from jobcast.errors import JobcastError
from jobcast.jobs import is_queued
from jobcast.reports.queue import Queue, QueuedJob, Tally, queue_chart
from jobcast.serving.access import Viewer
from jobcast.serving.efficiency.answerer import Bounds, EfficiencyAnswerer
from jobcast.serving.web.jobs import asked_text, queue_values
from jobcast.serving.web.pages import Web
from jobcast.serving.web.queue import logged_jobs
from jobcast.serving.when import finding, statuses
from jobcast.store.database import DatabaseError
from jobcast.when import JobStatus

LISTED_TASKS = 1_000
KEPT_ANSWERS = 16


def routes(web: Web) -> APIRouter:
    router = web.router()
    web.keep_warm(lambda site: finding.candidates(web.champions.state(site).history, ""))

    @lru_cache(KEPT_ANSWERS)
    def efficiency_of(site: str, revision: int, viewer: Viewer, job_id: str) -> Efficiency:
        return EfficiencyAnswerer(web.home, site, viewer, Bounds(listed=LISTED_TASKS)).of_job(job_id)

    @router.get("/job")
    def job_page(http: Request) -> Response:
        page = web.page(http)
        if not (job_id := finding.plain_id(asked_text(page, "job_id"))):
            return page.respond("no_job.html", job_id="", held=None)
        shown, state = queue_values(web, page), page.state
        logged = logged_jobs(web, page, job_id)
        if logged.empty:
            is_down = "store" in state.faults
            return page.respond("no_job.html", True, 404, job_id=job_id, is_down=is_down, **shown)
        # The log decides what is still queued, since the listed queue may be that of an earlier moment.
        queued = is_queued(logged)
        ids = set(logged["job_id"][queued].tolist())
        listed = shown["held"].jobs_for(page.viewer) if shown["held"] else []
        jobs, past, efficiency = [job for job in listed if job.job_id in ids], logged[~queued], None
        with suppress(JobcastError, DatabaseError):
            if len(past) and "store" not in state.faults:
                efficiency = efficiency_of(page.site, state.revision, page.viewer, job_id)
        owner, array = (logged[name].fillna("").iloc[-1] for name in ("user", "array_id"))
        ended = statuses.of_past_jobs(past)[0] if len(logged) == len(past) == 1 else None
        if len(jobs) < len(ids):
            page.expect_news()
        return page.respond(
            "job_page.html",
            live=bool(ids) or efficiency is None or not efficiency.sweeps,
            job_id=job_id,
            owner=owner if page.viewer.may_see(owner) else None,
            array=array if array != job_id else None,
            is_one=len(logged) == 1,
            jobs=jobs,
            tally=Tally.of(jobs),
            unlisted=max(len(ids) - len(jobs), 0),
            is_running=bool(logged["start"][queued].notna().any()),
            past=ended,
            earlier=_as_listed(ended, listed, shown["held"].queue) if ended and listed else None,
            ended=max(len(past), efficiency.totals.jobs if efficiency else 0),
            chart=queue_chart(jobs, shown["now"], page.timezone) if len(jobs) > 1 else "",
            efficiency=efficiency,
            **shown,
        )

    return router


def _as_listed(ended: JobStatus, listed: list[QueuedJob], queue: Queue) -> QueuedJob | None:
    """A forecast of an earlier moment may list a job that has ended since. A later job may have the same id."""
    if not queue.forecast or ended.submit > queue.moment:
        return None
    return next((job for job in listed if job.job_id == ended.job_id), None)
