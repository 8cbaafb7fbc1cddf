import asyncio
import itertools
import threading

import pytest
from starlette.requests import ClientDisconnect

from jobcast.serving.turns import LARGE_AT_ONCE, Turns, after_predictions


async def never():
    return False


def test_small_work_ends_while_large_work_fills_every_place_and_that_stops_when_its_client_goes():
    turns, threads, gone = Turns(), set(), asyncio.Event()

    def work(counts):
        for _ in counts:
            threads.add(threading.current_thread().name)
            yield
        return "done"

    async def has_gone():
        return gone.is_set()

    async def large():
        async with turns.place(is_large=True):
            with pytest.raises(ClientDisconnect):
                await turns.run(work(itertools.count()), has_gone, is_large=True)

    async def ask():
        running = asyncio.gather(*(large() for _ in range(LARGE_AT_ONCE + 1)))
        await asyncio.sleep(0)
        async with turns.place(is_large=False):
            assert await turns.run(work(range(50_000)), never) == "done"
        gone.set()
        await running

    asyncio.run(ask())
    assert threads == {"small_0", "large_0"}


def test_work_that_outlasts_its_first_turn_leaves_the_event_loop():
    def work():
        while threading.current_thread() is threading.main_thread():
            yield
        return threading.current_thread().name

    assert asyncio.run(Turns().run(work(), never, at_once=True)) == "small_0"


def test_a_plan_takes_no_step_while_a_prediction_has_the_event_loop(monkeypatch):
    monkeypatch.setattr("jobcast.serving.turns.PAUSE_SECONDS", 60)
    order = []

    def plan():
        yield order.append("plan")

    planning = threading.Thread(target=lambda: list(after_predictions(plan())))

    def prediction():
        planning.start()
        planning.join(0.05)
        yield order.append("prediction")

    asyncio.run(Turns().run(prediction(), never, at_once=True))
    planning.join()
    assert order == ["prediction", "plan"]
