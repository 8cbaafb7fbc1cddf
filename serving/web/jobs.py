"""One user's page: their waiting and running jobs, and how efficient the last ones were."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from fastapi import APIRouter, Request, Response

from jobcast.efficiency import Efficiency
from jobcast.errors import JobcastError
from jobcast.reports.queue import STATUSES, QueuedJob, Tally, queue_chart
from jobcast.serving.access import Viewer
from jobcast.serving.efficiency.answerer import RECENT_JOBS, Bounds, EfficiencyAnswerer
from jobcast.serving.efficiency.words import state_words
from jobcast.serving.web.pages import Page, Web
from jobcast.serving.web.queue import is_old
from jobcast.store.database import DatabaseError

LONGEST_NAME = 200
LISTED_TASKS = 3
# An open page asks again and again, and the answer changes only with an ingest.
KEPT_ANSWERS = 64
_BOUNDS = Bounds(read=RECENT_JOBS, listed=0)


@dataclass(frozen=True)
class _UserRow:
    user: str
    running: int
    waiting: int
    stuck: int


def routes(web: Web) -> APIRouter:
    router = web.router()

    @lru_cache(KEPT_ANSWERS)
    def recent(site: str, revision: int, viewer: Viewer, user: str) -> Efficiency:
        return EfficiencyAnswerer(web.home, site, viewer, _BOUNDS).of_user(user)

    @cache
    def try_once(site: str) -> None:
        """The first answer also loads compiled code, and prepares its queries."""
        for user in web.champions.state(site).history.jobs.user[:1]:
            EfficiencyAnswerer(web.home, site, Viewer(), _BOUNDS).of_user(user)

    web.keep_warm(try_once)

    @router.get("/jobs")
    def jobs_page(http: Request) -> Response:
        page = web.page(http)
        viewer, shown = page.viewer, queue_values(web, page)
        knows_users = viewer.sees_all_users or viewer.user
        user = viewer.chosen_user(asked_text(page, "user")) if knows_users else None
        held = shown["held"]
        if user is None:
            users = _users(held.jobs_for(viewer)) if held and viewer.sees_all_users else []
            return page.respond("whose_jobs.html", users=users)
        jobs = [job for job in held.jobs_for(viewer) if job.user == user] if held else []
        efficiency = None
        with suppress(JobcastError, DatabaseError):
            if "store" not in page.state.faults:
                efficiency = recent(page.site, page.state.revision, viewer, user)
        return page.respond(
            "jobs_page.html",
            live=True,
            user=user,
            jobs=jobs,
            listed=_one_for_each_array(jobs),
            tally=Tally.of(jobs),
            chart=queue_chart(jobs, shown["now"], page.timezone) if len(jobs) > 1 else "",
            efficiency=efficiency,
            **shown,
        )

    return router


def asked_text(page: Page, name: str) -> str:
    text: str = page.query.get(name, "")
    return text.replace("\0", "").strip()[:LONGEST_NAME]


def queue_values(web: Web, page: Page) -> dict[str, Any]:
    """What the macros of job_parts.html need. `held` is None if the site has no queue, or it `is_coming`."""
    held, is_coming = None, False
    try:
        held = web.queues.latest(page.site)
    except TimeoutError:
        is_coming = True
    if is_coming or (held and held.is_behind):
        page.expect_news()
    is_stale = bool(held and is_old(web, page.site, held))
    if is_stale:
        page.alert("Stale")
    elif held and not held.queue.is_live:
        page.alert("A past moment")
    return {
        "held": held,
        "now": held.queue.now(page.shell) if held else page.shell.now,
        "is_coming": is_coming,
        "is_stale": is_stale,
        "statuses": STATUSES,
        "state_words": state_words,
    }


def _one_for_each_array(jobs: list[QueuedJob]) -> list[QueuedJob]:
    """Of an array's many tasks with one status, the first. So they do not bury the user's other jobs."""
    keys = [(job.job_id.partition("_")[0].partition("[")[0], job.status) for job in jobs]
    counts, listed = Counter(keys), []
    for job, key in zip(jobs, keys, strict=True):
        if counts[key] > LISTED_TASKS:
            listed.append(job._replace(name=f"{(job.name or '')[:40]} (first of {counts[key]:,} tasks)"))
            counts[key] = 0
        elif counts[key]:
            listed.append(job)
    return listed


def _users(jobs: list[QueuedJob]) -> list[_UserRow]:
    by_user = defaultdict(list)
    for job in jobs:
        by_user[job.user].append(job)
    tallies = ((user, Tally.of(own)) for user, own in by_user.items() if user)
    return [_UserRow(user, tally.running, tally.waiting, tally.stuck) for user, tally in tallies]
