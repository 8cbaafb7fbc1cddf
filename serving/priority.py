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

# Work that has paused for this long in all no longer does, so that it ends soon even if requests never stop.
GIVING_WAY_SECONDS = 30.0
# After the longest pause, others may go on for this share of it.
_SHARE = 0.1
# A thread that used no CPU for this long is waiting, perhaps for a lock that a paused thread holds.
_BLOCKED_SECONDS = 0.01


class RightOfWay:
    """While any thread has taken it, `give` pauses the others, for `longest_pause` seconds at most."""

    def __init__(self, longest_pause: float) -> None:
        self.longest_pause = longest_pause
        self._lock, self._free = threading.Lock(), threading.Event()
        self._free.set()
        self.is_free = self._free.is_set
        # A CPU clock for each time that it is taken.
        self._clocks: list[int] = []
        self._open_until = 0.0
        self._blocked_at: list[float] | None = None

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

    def give(self) -> None:
        if (began := time.monotonic()) < self._open_until or _own_clock() in self._clocks:
            return
        while (spent := self._spent()) != self._blocked_at:
            if self._free.wait(_BLOCKED_SECONDS) or (now := time.monotonic()) < self._open_until:
                return
            if now > began + self.longest_pause:
                self._open_until = now + _SHARE * self.longest_pause
                return
            if self._spent() == spent:
                self._blocked_at = spent
        self._open_until = time.monotonic() + _SHARE * _BLOCKED_SECONDS

    def _spent(self) -> list[float]:
        with suppress(OSError):  # A thread has ended since.
            return [time.clock_gettime(clock) for clock in tuple(self._clocks)]
        return []


def _own_clock() -> int:
    return time.pthread_getcpuclockid(threading.get_ident())


URGENT, PAGES = RightOfWay(longest_pause=0.1), RightOfWay(longest_pause=0.5)


@contextmanager
def giving_way(to_pages: bool = False) -> Iterator[None]:
    """For long work that is not written in steps. It pauses for what is urgent, and with `to_pages` for pages too."""
    before, patience = sys.getprofile(), dict.fromkeys((URGENT, PAGES), GIVING_WAY_SECONDS)
    is_calm, is_pageless = URGENT.is_free, PAGES.is_free

    def give(way: RightOfWay) -> None:
        if patience[way] > 0:
            began = time.monotonic()
            way.give()
            patience[way] -= time.monotonic() - began

    def pause(*_: object) -> None:
        if not is_calm():
            give(URGENT)

    def pause_for_pages_too(*_: object) -> None:
        if not is_pageless():
            give(PAGES)
        if not is_calm():
            give(URGENT)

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
