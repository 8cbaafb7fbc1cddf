"""Shares one process among requests, so that no request makes the others wait for long.

Work that is not over at once runs in short turns, off the event loop. Small requests have a thread of their own,
and large ones let them go first.
"""

import asyncio
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, nullcontext
from typing import TypeVar

from starlette.requests import ClientDisconnect

from jobcast.steps import Steps

T = TypeVar("T")

TURN_SECONDS = 0.01
# Each turn of a large request costs three hand-overs between threads, so shorter ones would slow it down.
LARGE_TURN_SECONDS = 0.03
# Enough for an ordinary prediction, which is over sooner than the hand-over to a thread would be.
FIRST_TURN_SECONDS = 0.025
# Each holds its jobs and answers in memory. The others wait, in order of arrival.
LARGE_AT_ONCE = 3
# Work that gives way pauses for this long at most at a time, and not at all once it has lasted the second time.
PAUSE_SECONDS, GIVING_WAY_SECONDS = 0.05, 30.0
# Background work pauses for this long at most for one page.
PAGE_PAUSE_SECONDS = 0.5

_between_pages = threading.Event()
_between_pages.set()
_between_small_turns = threading.Event()
_between_small_turns.set()
_between_first_turns = threading.Event()
_between_first_turns.set()


class Turns:
    def __init__(self) -> None:
        self._small, self._large = (ThreadPoolExecutor(1, name) for name in ("small", "large"))
        self._places = asyncio.Semaphore(LARGE_AT_ONCE)

    @asynccontextmanager
    async def place(self, is_large: bool) -> AsyncIterator[None]:
        async with self._places if is_large else nullcontext():
            yield

    async def run(
        self,
        steps: Steps[T],
        is_abandoned: Callable[[], Awaitable[bool]],
        *,
        is_large: bool = False,
        at_once: bool = False,
    ) -> T:
        """With `at_once`, the first turn is on the event loop. Work stops when its client has gone."""
        loop = asyncio.get_running_loop()
        done = _first_turn(steps) if at_once else []
        while not done:
            if await is_abandoned():
                raise ClientDisconnect
            if is_large:
                await loop.run_in_executor(self._small, _give_way)
                done = await loop.run_in_executor(self._large, _turn, steps, LARGE_TURN_SECONDS)
            else:
                done = await loop.run_in_executor(self._small, _small_turn, steps)
        return done[0]


def one_at_a_time() -> Callable[[], AsyncIterator[None]]:
    """A dependency for costly routes that cannot take turns. Each further busy thread would slow predictions."""
    lock = asyncio.Lock()

    async def alone() -> AsyncIterator[None]:
        async with lock:
            yield

    return alone


@contextmanager
def giving_way(to_pages: bool = False) -> Iterator[None]:
    """For long work that is not written in steps. It pauses at any call, while a small request has its turn.

    Otherwise a prediction would wait for one of its calls each time that it lets go of the GIL. With `to_pages`, it
    also pauses while a page is made, so no page may wait for its result.
    """
    until, before = time.monotonic() + GIVING_WAY_SECONDS, sys.getprofile()
    is_free, is_pageless = _between_small_turns.is_set, _between_pages.is_set

    def pause(*_: object) -> None:
        if not is_free() and time.monotonic() < until and not _between_small_turns.wait(PAUSE_SECONDS):
            _between_small_turns.set()  # The turn may be waiting for a lock that this thread holds.

    def pause_for_pages_too(*_: object) -> None:
        if not is_pageless() and time.monotonic() < until and not _between_pages.wait(PAGE_PAUSE_SECONDS):
            _between_pages.set()
        if not is_free():
            pause()

    if before is None:  # A profiler keeps its place.
        sys.setprofile(pause_for_pages_too if to_pages else pause)
    try:
        yield
    finally:
        if before is None:
            sys.setprofile(None)


@contextmanager
def making_a_page() -> Iterator[None]:
    """A page goes after predictions, and before the background work that gives way to pages."""
    _between_pages.clear()
    try:
        with giving_way():
            yield
    finally:
        _between_pages.set()


def after_predictions(steps: Steps[T]) -> Steps[T]:
    """The same steps, each of which first lets a prediction on the event loop finish. It must not run there itself."""
    try:
        while True:
            _between_first_turns.wait(PAUSE_SECONDS)
            yield next(steps)
    except StopIteration as end:
        result: T = end.value
        return result


def _first_turn(steps: Steps[T]) -> list[T]:
    _between_first_turns.clear()
    try:
        return _small_turn(steps, FIRST_TURN_SECONDS)
    finally:
        _between_first_turns.set()


def _small_turn(steps: Steps[T], seconds: float = TURN_SECONDS) -> list[T]:
    _between_small_turns.clear()
    try:
        return _turn(steps, seconds)
    finally:
        _between_small_turns.set()


def _turn(steps: Steps[T], seconds: float) -> list[T]:
    """The result, or an empty list if steps remain. A turn is counted in this thread's own CPU time."""
    until = time.thread_time() + seconds
    try:
        next(steps)
        while time.thread_time() < until:
            next(steps)
    except StopIteration as end:
        return [end.value]
    return []


def _give_way() -> None:
    """Does nothing, but only after the turns that were waiting before it."""
