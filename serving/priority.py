"""Which thread goes first: the event loop and small requests, then pages, then background work.

Python gives no thread priority. A prediction lets go of the GIL hundreds of times, and each time it would wait for
every busy thread. So other work pauses, at its next call of any function, while something more urgent goes on.
"""

import asyncio
import selectors
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# A thread that used no CPU for this long is waiting, perhaps for a lock that a paused thread holds. Work whose
# pause is cut short then goes on for this long.
_SLICE_SECONDS = 0.01


class RightOfWay:
    """While any thread has taken it, work that gives way pauses.

    So that no work starves, it may pause for `longest_pause` at most, and earns `ratio` seconds for each that it runs.
    """

    def __init__(self, longest_pause: float, ratio: float) -> None:
        self.longest_pause, self.ratio = longest_pause, ratio
        self._lock, self._free = threading.Lock(), threading.Event()
        self._free.set()
        self.is_free = self._free.is_set
        # A CPU clock for each time that it is taken, and the readings at which any of them was seen to stand still.
        self._clocks: list[int] = []
        self._blocked: set[tuple[int, float]] = set()

    def take(self) -> None:
        with self._lock:
            self._clocks.append(_own_clock())
            self._free.clear()

    def release(self) -> None:
        with self._lock:
            self._clocks.remove(_own_clock())
            if not self._clocks:
                self._free.set()

    @contextmanager
    def taken(self) -> Iterator[None]:
        self.take()
        try:
            yield
        finally:
            self.release()

    def wait(self, seconds: float) -> bool:
        """False if the time is up, or if any thread that has taken it may be waiting for this one."""
        until = time.monotonic() + seconds
        while _own_clock() not in self._clocks and not (before := self._readings()) & self._blocked:
            if self._free.wait(_SLICE_SECONDS):
                return True
            self._blocked = before & self._readings()
            if time.monotonic() >= until:
                break
        return False

    def _readings(self) -> set[tuple[int, float]]:
        with suppress(OSError):  # A thread has ended since.
            return {(clock, time.clock_gettime(clock)) for clock in tuple(self._clocks)}
        return set()


class _Patience:
    """How long one piece of work may still pause."""

    def __init__(self, way: RightOfWay) -> None:
        self._way, self._seconds = way, way.longest_pause
        self._resumed = self._runs_until = time.monotonic()

    def pause(self) -> None:
        if (now := time.monotonic()) >= self._runs_until:
            way = self._way
            seconds = min(self._seconds + way.ratio * (now - self._resumed), way.longest_pause)
            is_free = way.wait(seconds)
            self._resumed = time.monotonic()
            self._seconds = max(seconds - (self._resumed - now), 0)
            self._runs_until = self._resumed + (0 if is_free else _SLICE_SECONDS)


def _own_clock() -> int:
    return time.pthread_getcpuclockid(threading.get_ident())


URGENT, PAGES = RightOfWay(longest_pause=0.3, ratio=2), RightOfWay(longest_pause=0.5, ratio=4)


@contextmanager
def giving_way(to_pages: bool = False) -> Iterator[None]:
    """For long work that is not written in steps. It pauses for what is urgent, and with `to_pages` for pages too."""
    before, for_urgent, for_pages = sys.getprofile(), _Patience(URGENT), _Patience(PAGES)
    is_calm, is_pageless = URGENT.is_free, PAGES.is_free

    def pause(*_: object) -> None:
        if not is_calm():
            for_urgent.pause()

    def pause_for_pages_too(*_: object) -> None:
        if not is_pageless():
            for_pages.pause()
        if not is_calm():
            for_urgent.pause()

    if before is None:  # A profiler keeps its place.
        sys.setprofile(pause_for_pages_too if to_pages else pause)
    try:
        yield
    finally:
        if before is None:
            sys.setprofile(None)


@contextmanager
def making_a_page() -> Iterator[None]:
    with PAGES.taken(), giving_way():
        yield


class _UrgentUnlessIdle(selectors.DefaultSelector):
    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if (ready := super().select(0)) or timeout == 0:
            return ready
        URGENT.release()
        try:
            return super().select(timeout)
        finally:
            URGENT.take()


class UrgentLoop(asyncio.SelectorEventLoop):
    """It has the right of way whenever it has work. Under load, HTTP itself would take longer than the models do."""

    def __init__(self) -> None:
        super().__init__(_UrgentUnlessIdle())

    def run_forever(self) -> None:
        with URGENT.taken():
            super().run_forever()
