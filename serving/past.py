"""The history of a past moment, for a request that asks about a time which the service's own has outrun.

Any caller can ask, so what it can cost is bounded: one such history is held, one is loaded at a time, and loading
for the token that login nodes share may take only a share of a core.
"""

import threading
import time
from dataclasses import dataclass

import numpy as np
from starlette.exceptions import HTTPException

from jobcast.features.history import History
from jobcast.home import Home
from jobcast.serving.pickup import bounded_history, sharing_scripts
from jobcast.serving.priority import giving_way
from jobcast.store.database import open_database
from jobcast.store.history import load_history

# A history also serves a moment so shortly before its own that only this share of its jobs has left the queue since.
# So a forecast of the present needs no other while new jobs come in.
LATER_SHARE = 0.02
IDLE_SECONDS = 600
MOST_WAITING = 8
# Loading may use this many CPU seconds in a row, and this share of a core in the long run.
BURST_SECONDS, CORE_SHARE = 60.0, 0.1


def serves(history: History, as_of: float | None, until: float = np.inf) -> bool:
    """Whether a history that was chosen at `until` is that of `as_of`, once the later outcomes are hidden."""
    as_of = np.inf if as_of is None else as_of
    if as_of >= until or history.is_whole:
        return as_of <= until
    moments = history.last_moments()
    later = (moments >= as_of) & (moments < until) & ~history.queued()
    return bool(np.count_nonzero(later) <= LATER_SHARE * len(history))


@dataclass
class _Held:
    site: str
    revision: int
    until: float
    history: History
    used: float


class PastHistories:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._held: _Held | None = None
        self._loading, self._places = threading.Lock(), threading.Semaphore(MOST_WAITING)
        self._allowance, self._counted = BURST_SECONDS, time.monotonic()

    def at(
        self, site: str, as_of: float, revision: int, present: History, is_forecast: bool, is_rationed: bool
    ) -> History:
        """`present` is the site's history at `revision`. A forecast is never refused, however many are waiting."""
        if (found := self._found(site, as_of, revision)) is not None:
            return found
        if not self._places.acquire(blocking=is_forecast):
            raise _busy(10)
        try:
            with self._loading:
                if (found := self._found(site, as_of, revision)) is not None:
                    return found
                if not is_rationed:
                    return self._load(site, as_of, present)
                began = self._begin_counting()
                try:
                    return self._load(site, as_of, present)
                finally:
                    self._allowance -= time.thread_time() - began
        finally:
            self._places.release()

    def tidy(self, site: str, revision: int | None) -> None:
        """Frees the history if nobody uses it, or if its site has changed or is gone."""
        if (held := self._held) and held.site == site:
            is_idle = time.monotonic() > held.used + IDLE_SECONDS
            if is_idle or revision is None or held.revision < revision:
                self._held = None

    def _found(self, site: str, as_of: float, revision: int) -> History | None:
        held = self._held
        if (
            held
            and held.site == site
            and held.revision >= revision
            and serves(held.history, as_of, held.until)
        ):
            held.used = time.monotonic()
            return held.history
        return None

    def _begin_counting(self) -> float:
        now = time.monotonic()
        self._allowance = min(self._allowance + CORE_SHARE * (now - self._counted), BURST_SECONDS)
        self._counted = now
        if self._allowance <= 0:
            raise _busy(int(-self._allowance / CORE_SHARE) + 1)
        return time.thread_time()

    def _load(self, site: str, as_of: float, present: History) -> History:
        if (ahead := self._ahead(site, as_of)) is not None:
            history = self._load_until(site, ahead, present)
            if serves(history, as_of, ahead):
                return history
        return self._load_until(site, as_of, present)

    def _ahead(self, site: str, as_of: float) -> float | None:
        """For a caller who steps forward through time: a later moment, whose history also serves the next steps."""
        if (held := self._held) is None or held.site != site:
            return None
        moments = held.history.last_moments()
        if not len(moments := moments[(moments < held.until) & ~held.history.queued()]):
            return None
        span = held.until - float(np.quantile(moments, 1 - LATER_SHARE / 2))
        return as_of + span if held.until < as_of <= held.until + span else None

    def _load_until(self, site: str, until: float, present: History) -> History:
        self._held, most = None, self._home.settings.site(site).history_jobs
        with giving_way():
            update = load_history(open_database(self._home), site, most, until)
            history = bounded_history(sharing_scripts(update.jobs, present), most, until)
        self._held = _Held(site, update.revision, until, history, time.monotonic())
        return history


def _busy(seconds: int) -> HTTPException:
    return HTTPException(
        429,
        f"as_of: too many requests are asking about different past moments. Try again in {seconds} s.",
        {"Retry-After": str(seconds)},
    )
