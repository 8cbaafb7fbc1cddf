"""Each site's whole queue, worked out once for all pages and viewers, in the background.

A live site's follows its latest poll. Any other site has only the queue of its latest forecast.
"""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.forecast import Forecast
from jobcast.main_unit import MainUnit
from jobcast.reports.queue import Queue, QueuedJob
from jobcast.serving.access import Viewer
from jobcast.serving.champions import Champions, cause, log
from jobcast.serving.load import site_load
from jobcast.serving.priority import giving_way
from jobcast.serving.visible import plain_reason
from jobcast.serving.web.forecasts import Forecasts
from jobcast.serving.when.compiling import is_compiled
from jobcast.serving.when.poll import OUTLOOK_SECONDS, Clock, queue_identity
from jobcast.serving.when.simulating import LONG_QUEUE_JOBS
from jobcast.serving.when.whole_queue import bare_queue, whole_queue
from jobcast.store.database import DatabaseError, open_database
from jobcast.store.listings import listed_until

# A page waits this long for a newer queue, and then shows the one before.
PATIENCE_SECONDS = 0.1
# It waits this long for a queue's first times, and then lists the jobs without. A stored forecast it must wait for.
FIRST_PATIENCE_SECONDS, READING_SECONDS = 0.2, 10.0
# The most of one core that this work takes for a site: while pages are asked for, and while none is.
BUSY_SHARE, IDLE_SHARE = 0.2, 0.02
# This much of each time is not counted, so that a short queue is never held back.
FREE_SECONDS = 0.5


@dataclass(frozen=True)
class HeldQueue:
    """`queue` has every name, so only its totals are for everyone. It is as it was `seen` at that moment.

    It `is_behind` if a newer one is on its way.
    """

    queue: Queue
    seen: float
    is_behind: bool
    views: "_Views"

    def jobs_for(self, viewer: Viewer) -> list[QueuedJob]:
        """All of them, a user's own, or all with no names."""
        if viewer.sees_all_users:
            return list(self.queue.jobs)
        if viewer.user is None:
            return self.views.nameless
        return [self.views.plain(job) for job in self.queue.jobs if job.user == viewer.user]


class _Views:
    def __init__(self, queue: Queue) -> None:
        self.queue = queue

    def plain(self, job: QueuedJob) -> QueuedJob:
        """A forecast's reasons may quote the scheduler. Those of a poll never do."""
        return job._replace(reason=plain_reason(job.reason)) if job.reason and self.queue.forecast else job

    @cached_property
    def nameless(self) -> list[QueuedJob]:
        return [self.plain(job)._replace(user=None, name=None) for job in self.queue.jobs]


@dataclass(frozen=True)
class _Source:
    """`identity` tells this queue from another. If `make` simulates, `sketch` is shown until it is done."""

    identity: object
    seen: float
    make: Callable[[], Queue]
    sketch: Callable[[], Queue] | None = None
    is_long: bool = False


@dataclass(frozen=True)
class _Built:
    identity: object
    views: _Views
    seen: float
    at: float
    cpu_seconds: float


class Queues:
    def __init__(
        self, champions: Champions, forecasts: Forecasts, timezone: Callable[[str], str | None]
    ) -> None:
        self._champions, self._home, self._forecasts = champions, champions.home, forecasts
        self._timezone, self._lock = timezone, threading.Lock()
        self._listed_at: dict[str, float] = {}
        self._built: dict[str, _Built] = {}
        self._made: set[str] = set()
        self._building: dict[str, Future[None]] = {}

    def latest(self, site: str, waits: bool = True) -> HeldQueue | None:
        """None if the site has neither a live queue nor a forecast. Raises `TimeoutError` if none is ready yet."""
        if (source := self._source(site)) is None:
            return None
        if source.sketch and site not in self._built:
            self._built.setdefault(site, _Built(None, _Views(source.sketch()), source.seen, -math.inf, 0))
        # A long queue takes seconds, so no page waits for it.
        if (building := self._begin(site, source, BUSY_SHARE)) and not source.is_long:
            if site not in self._built:
                building.result(READING_SECONDS if waits else PATIENCE_SECONDS)
            elif waits:
                wait([building], PATIENCE_SECONDS if site in self._made else FIRST_PATIENCE_SECONDS)
        built = self._built[site]
        # A poll that changed nothing still shows that the queue is fresh.
        is_behind = built.identity != source.identity
        return HeldQueue(built.views.queue, built.seen if is_behind else source.seen, is_behind, built.views)

    def warm(self, site: str) -> None:
        """It leaves the first compilation of the simulator to the process that the service starts for that."""
        source = self._source(site)
        if source and is_compiled() and (building := self._begin(site, source, IDLE_SHARE)):
            wait([building])

    def clock(self, site: str) -> Clock:
        state = self._champions.state(site)
        if "store" not in state.faults:
            with suppress(JobcastError, DatabaseError):
                self._listed_at[site] = listed_until(open_database(self._home), site)
        return Clock.of(state.history, self._listed_at.get(site, 0))

    def _source(self, site: str) -> _Source | None:
        state = self._champions.state(site)
        now = self.clock(site)
        queued = np.count_nonzero(state.history.queued())
        forecast = None if now.is_live and queued else self._forecasts.latest(site, with_jobs=False)
        if forecast and not (now.is_live and forecast.live):
            return _Source(self._forecasts.identity(site), forecast.moment, partial(self._of_forecast, site))
        if not (now.is_live or queued):
            return None

        def unit() -> MainUnit:
            return site_load(self._home, site, state).unit

        return _Source(
            (now.is_live, queue_identity(state)),
            now.polled_at,
            lambda: whole_queue(self._home, site, state, now, unit(), self._timezone(site)),
            lambda: bare_queue(state, now, unit()),
            bool(queued > LONG_QUEUE_JOBS),
        )

    def _of_forecast(self, site: str) -> Queue:
        forecast = self._forecasts.latest(site)
        assert forecast
        return Queue.of_forecast(forecast, _partitions(self._champions.state(site).history, forecast))

    def _begin(self, site: str, source: _Source, share: float) -> Future[None] | None:
        """The work that is under way, if any is needed and due."""
        with self._lock:
            if site in self._building and not self._building[site].done():
                return self._building[site]
            if built := self._built.get(site):
                age, queue = time.monotonic() - built.at, built.views.queue
                is_old = queue.is_live and not queue.forecast and age > OUTLOOK_SECONDS
                is_needed = is_old or built.identity != source.identity
                if not is_needed or age < (built.cpu_seconds - FREE_SECONDS) / share:
                    return None
            done = self._building[site] = Future[None]()
            threading.Thread(target=self._build, args=(site, source, done), daemon=True).start()
            return done

    def _build(self, site: str, source: _Source, done: Future[None]) -> None:
        try:
            began = time.thread_time()
            with giving_way(to_pages=source.is_long):
                queue = source.make()
                views = _Views(queue)
                _ = queue.tally, queue.by_partition, views.nameless
            # The first time also loads or compiles the simulator, which says nothing of the next.
            spent = time.thread_time() - began if site in self._made else 0
            self._made.add(site)
            self._built[site] = _Built(source.identity, views, source.seen, time.monotonic(), spent)
            done.set_result(None)
        except Exception as error:  # The queue before is still shown, and says that it is behind.
            log.warning("%s: the queue could not be worked out: %s", site, cause(error))
            done.set_exception(JobcastError(cause(error)))


def _partitions(history: History, forecast: Forecast) -> dict[str, str]:
    """A forecast does not keep its jobs' partitions."""
    wanted = {(job.job_id, job.submit) for job in forecast.jobs}
    rows = np.flatnonzero(np.isin(history.hashes("job_id"), [hash(job_id) for job_id, _ in wanted]))
    columns = (
        history.column(name)[rows].tolist() for name in ("job_id", "submit", "allocated_queue", "queue")
    )
    return {
        job_id: allocated or asked
        for job_id, submit, allocated, asked in zip(*columns, strict=True)
        if (job_id, submit) in wanted
    }
