import asyncio
import threading
import time
from contextlib import contextmanager

import pytest

from jobcast.serving import priority
from jobcast.serving.priority import PAGES, URGENT, UrgentLoop, giving_way, making_a_page
from jobcast.serving.turns import Turns


@pytest.fixture(autouse=True)
def long_pauses(monkeypatch):
    """A busy machine must not end a pause. Nor may an earlier test's pause still hold the way open."""
    for way in URGENT, PAGES:
        monkeypatch.setattr(way, "longest_pause", 600)
        monkeypatch.setattr(way, "_open_until", 0)
    monkeypatch.setattr(priority, "_BLOCKED_SECONDS", 600)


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
def test_paused_work_goes_on_if_its_lock_is_waited_for(monkeypatch, way):
    monkeypatch.setattr(priority, "_BLOCKED_SECONDS", 0.01)
    lock, has_it = threading.Lock(), threading.Event()

    def work():
        with lock:
            has_it.set()
            with giving_way(to_pages=True):
                sum(abs(number) for number in range(10_000))

    with way.taken():
        threading.Thread(target=work, daemon=True).start()
        has_it.wait()
        assert lock.acquire(timeout=60)


def test_work_gets_a_share_of_the_time_if_urgent_work_never_ends(monkeypatch):
    monkeypatch.setattr(priority, "_BLOCKED_SECONDS", 0.01)
    monkeypatch.setattr(priority, "GIVING_WAY_SECONDS", 600)
    monkeypatch.setattr(URGENT, "longest_pause", 0.05)
    with URGENT.taken():
        assert has_ended(begun(), 60)


def test_work_that_pages_held_up_for_too_long_still_pauses_for_predictions(monkeypatch):
    monkeypatch.setattr(priority, "GIVING_WAY_SECONDS", 0.001)
    gave = []
    monkeypatch.setattr(URGENT, "give", lambda: gave.append("to predictions"))
    monkeypatch.setattr(PAGES, "give", lambda: (gave.append("to pages"), time.sleep(0.002)))
    with PAGES.taken(), giving_way(to_pages=True), URGENT.taken():
        abs(0)
    assert gave.count("to pages") == 1 and "to predictions" in gave


def test_a_thread_does_not_pause_for_itself():
    with URGENT.taken(), giving_way():
        assert not URGENT.is_free()
