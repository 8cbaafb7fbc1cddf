import asyncio
import itertools
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from jobcast.serving import priority
from jobcast.serving.priority import PAGES, URGENT, RightOfWay, UrgentLoop, giving_way, making_a_page
from jobcast.serving.turns import Turns


@pytest.fixture(autouse=True)
def long_pauses(monkeypatch):
    """A busy machine must not end a pause."""
    for way in URGENT, PAGES:
        monkeypatch.setattr(way, "longest_pause", 600)
    monkeypatch.setattr(priority, "_SLICE_SECONDS", 600)


def has_ended(over, seconds=0.1):
    """It keeps the CPU busy while it waits, as real work does."""
    until = time.monotonic() + seconds
    while not over.is_set() and time.monotonic() < until:
        pass
    return over.is_set()


def begun(to_pages=False):
    """Some work that gives way. The event is set when it has ended."""
    over = threading.Event()

    def work():
        with giving_way(to_pages):
            over.set()

    threading.Thread(target=work, daemon=True).start()
    return over


@contextmanager
def taken_by_another_thread(way):
    has_it, done = threading.Event(), threading.Event()

    def hold():
        with way.taken():
            has_it.set()
            done.wait()

    (thread := threading.Thread(target=hold, daemon=True)).start()
    has_it.wait()
    yield
    done.set()
    thread.join()


def test_work_pauses_during_a_small_turn():
    async def never():
        return False

    def request():
        over = begun()
        assert not has_ended(over)
        yield
        return over

    assert asyncio.run(Turns().run(request(), never)).wait(60)


def test_work_pauses_while_the_event_loop_has_work_and_goes_on_when_it_is_idle():
    async def serve():
        over = begun()
        for _ in range(3):
            assert not has_ended(over)
            await asyncio.sleep(0)
        assert await asyncio.to_thread(over.wait, 60)

    with asyncio.Runner(loop_factory=UrgentLoop) as runner:
        runner.run(serve())
    assert URGENT.is_free()


@pytest.mark.parametrize("to_pages", [False, True])
def test_background_work_can_pause_until_the_last_page_is_made(to_pages):
    with making_a_page():
        with taken_by_another_thread(PAGES):
            over = begun(to_pages)
        assert has_ended(over, 0.1 if to_pages else 60) != to_pages
    assert over.wait(60)


@pytest.mark.parametrize("way", [URGENT, PAGES])
def test_paused_work_goes_on_if_its_lock_is_waited_for_even_while_another_thread_is_busy(monkeypatch, way):
    monkeypatch.setattr(priority, "_SLICE_SECONDS", 0.01)
    lock, has_it, over = threading.Lock(), threading.Event(), threading.Event()
    # The other thread's clock never stands still, however busy the machine is.
    readings, ticks = way._readings, itertools.count()
    monkeypatch.setattr(way, "_readings", lambda: readings() | {(0, next(ticks))})

    def work():
        with lock:
            has_it.set()
            with giving_way(to_pages=True):
                sum(abs(number) for number in range(10_000))
        over.set()

    with way.taken():
        threading.Thread(target=work, daemon=True).start()
        has_it.wait()
        assert lock.acquire(timeout=60)
    assert over.wait(60)


def test_under_endless_urgent_work_other_work_pauses_only_in_proportion_to_what_it_ran(monkeypatch):
    clock, paused = SimpleNamespace(now=0.0), []
    way = RightOfWay(longest_pause=0.3, ratio=2)

    def wait(seconds):
        paused.append(seconds)
        clock.now += seconds
        return False

    monkeypatch.setattr(priority, "_SLICE_SECONDS", 0.01)
    monkeypatch.setattr(priority, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(way, "wait", wait)
    patience = priority._Patience(way)
    for _ in range(10_000):
        patience.pause()
        clock.now += 0.001
    assert max(paused) == 0.3 and sum(paused) == pytest.approx(0.3 + 2 * 10, abs=0.05)


def test_a_pause_ends_when_its_time_is_up(monkeypatch):
    monkeypatch.setattr(priority, "_SLICE_SECONDS", 0.01)
    monkeypatch.setattr(URGENT, "longest_pause", 0.05)
    monkeypatch.setattr(URGENT, "_readings", set)
    with URGENT.taken():
        assert begun().wait(60)


def test_a_thread_does_not_pause_for_itself(monkeypatch):
    way = RightOfWay(longest_pause=600, ratio=1)
    monkeypatch.setattr(way._free, "wait", lambda _: pytest.fail("It paused."))
    with way.taken():
        assert not way.wait(600)
