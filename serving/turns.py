"""Shares one process among requests, so that no request makes the others wait for long.

Work that is not over at once runs in short turns, off the event loop. Small requests have a thread of their own,
and large ones let them go first.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, nullcontext
from typing import TypeVar

from starlette.requests import ClientDisconnect

from jobcast.serving.priority import URGENT
from jobcast.steps import Steps

T = TypeVar("T")

TURN_SECONDS = 0.01
# Each turn of a large request costs three hand-overs between threads, so shorter ones would slow it down.
LARGE_TURN_SECONDS = 0.03
# Enough for an ordinary prediction, which is over sooner than the hand-over to a thread would be.
FIRST_TURN_SECONDS = 0.025
# Each holds its jobs and answers in memory. The others wait, in order of arrival.
LARGE_AT_ONCE = 3
# A plan pauses for this long at most before each step.
PAUSE_SECONDS = 0.05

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
    with URGENT.taken():
        return _turn(steps, seconds)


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
