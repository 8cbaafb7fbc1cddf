import asyncio
import itertools
import threading
from contextlib import nullcontext

import pytest
from starlette.requests import ClientDisconnect

from jobcast.serving.turns import LARGE_AT_ONCE, Turns, after_predictions, giving_way, making_a_page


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


@pytest.mark.parametrize("shares_a_lock", [False, True])
def test_long_work_pauses_during_a_small_turn_unless_that_waits_for_it(monkeypatch, shares_a_lock):
    monkeypatch.setattr("jobcast.serving.turns.PAUSE_SECONDS", 0.05 if shares_a_lock else 60)
    calls, lock = [], threading.Lock()
    begun, asked, over = (threading.Event() for _ in range(3))

    def work():
        with giving_way(), lock:
            begun.set()
            asked.wait()
            calls.append("made")
        over.set()

    def request():
        asked.set()
        with lock if shares_a_lock else nullcontext():
            over.wait(0.1)
            seen = len(calls)
        yield
        return seen

    threading.Thread(target=work, daemon=True).start()
    begun.wait()
    assert asyncio.run(Turns().run(request(), never)) == int(shares_a_lock)
    assert over.wait(10)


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


@pytest.mark.parametrize("to_pages", [False, True])
def test_background_work_can_pause_while_a_page_is_made(monkeypatch, to_pages):
    monkeypatch.setattr("jobcast.serving.turns.PAGE_PAUSE_SECONDS", 60)
    over = threading.Event()

    def work():
        with giving_way(to_pages):
            over.set()

    with making_a_page():
        threading.Thread(target=work, daemon=True).start()
        assert over.wait(0.1 if to_pages else 60) != to_pages
    assert over.wait(60)
