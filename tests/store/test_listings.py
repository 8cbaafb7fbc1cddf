"""The request against what is in force, and jobs that leave the live queue."""

import itertools
import math

import pytest

from jobcast.ingest.batches import STEPS, Batch, Listing, typed_rows
from jobcast.ingest.source import Findings
from jobcast.store.database import open_database
from jobcast.store.ingests import Given, Ingest, changing, undo_ingest
from support.inputs import T0, by_id, has, ingest, queued, sacct, squeue, stored, table_csv

_sites = (f"site{number}" for number in itertools.count())

WAITING = {"job_id": "1", "submit": T0, "state": "pending", "queue": "cpu,big"}
RUNNING = WAITING | {"state": "running", "start": T0 + 5, "queue": "big", "allocated_queue": "big"}
FINISHED = RUNNING | {"state": "completed", "end": T0 + 900}


def limit(seconds):
    return {"requested_seconds": seconds if seconds < math.inf else None, "limit_seconds": seconds}


def add(home, site, record, listed_after=None, kind="jobs"):
    rows = typed_rows(kind, [record])
    listing = None if listed_after is None else Listing(T0 + listed_after, T0 + listed_after)
    with changing(open_database(home), site) as changed:
        one = Ingest(changed, "file", "csv", Given())
        one.add(Batch(kind, rows, listing=listing), rows)
        one.finish({}, Findings())


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        pytest.param(
            [(WAITING | limit(60), 1), (RUNNING | limit(600), 9), (FINISHED | limit(6000), None)],
            {"requested_seconds": 60, "limit_seconds": 6000, "queue": "cpu,big", "allocated_queue": "big"},
            id="each state has a new limit",
        ),
        pytest.param(
            [(WAITING | limit(600), 1), (WAITING | limit(60), 2), (WAITING | limit(600), 3)],
            {"requested_seconds": 600, "limit_seconds": 600},
            id="lowered and put back",
        ),
        pytest.param(
            [(WAITING | limit(60), 1), (WAITING | limit(math.inf), 2)],
            {"requested_seconds": 60, "limit_seconds": math.inf},
            id="made unlimited",
        ),
        pytest.param(
            [(WAITING | limit(math.inf), 1), (WAITING | limit(60), 2)],
            {"requested_seconds": None, "limit_seconds": 60},
            id="first unlimited",
        ),
        pytest.param(
            [(RUNNING | limit(600), None), (RUNNING | limit(60), 9)],
            {"limit_seconds": 60},
            id="a listing against accounting",
        ),
        pytest.param(
            [(WAITING | limit(60), 1), (RUNNING | limit(600), None)],
            {"requested_seconds": 60, "limit_seconds": 600},
            id="an old listing against a later state",
        ),
        pytest.param(
            [(RUNNING | limit(60), None), (RUNNING | limit(600), None)],
            {"requested_seconds": 60, "limit_seconds": 600},
            id="two exports of a running job",
        ),
        pytest.param(
            [(WAITING, 1), (WAITING | {"queue": "gpu"}, 2)],
            {"queue": "cpu,big", "allocated_queue": "gpu"},
            id="moved",
        ),
        pytest.param(
            [(WAITING, 1), (WAITING | {"queue": "big,cpu"}, 2)],
            {"queue": "cpu,big", "allocated_queue": None},
            id="not moved",
        ),
    ],
)
def test_the_request_stays_and_what_is_in_force_follows_in_any_order(home, said, expected):
    for order in itertools.permutations(said):
        site = next(_sites)
        for record, listed_after in order:
            add(home, site, record, listed_after)
        has(by_id(stored(home, site))["1"], **expected)


def test_slurms_own_listings_raise_a_limit_and_an_undo_takes_that_back(any_home):
    ingest(any_home, squeue(queued(1)))
    ingest(any_home, squeue(queued(1, time_limit={"set": False, "infinite": True, "number": 0}), at=T0 + 9))
    has(by_id(stored(any_home))["1"], requested_seconds=3600, limit_seconds=math.inf)
    undo_ingest(open_database(any_home), "s")
    has(by_id(stored(any_home))["1"], requested_seconds=3600, limit_seconds=3600)


def test_a_running_job_that_leaves_the_queue_is_not_running_until_something_says_so(any_home):
    def state():
        return by_id(stored(any_home))["1"].get("state")

    job = queued(1, job_state=["RUNNING"], start_time=T0 + 2)
    ingest(any_home, squeue(job))
    assert state() == "running"
    ingest(any_home, squeue(queued(2), at=T0 + 60))
    assert state() is None
    undo_ingest(open_database(any_home), "s")
    assert state() == "running"
    ingest(any_home, squeue(at=T0 + 60))
    assert state() is None
    ingest(any_home, squeue(job, at=T0 + 120))
    assert state() == "running"
    ingest(any_home, squeue(at=T0 + 180))
    ingest(any_home, table_csv(FINISHED))
    assert state() == "completed"


def test_a_start_with_no_end_and_no_state_is_running_until_a_later_listing_lacks_it(home):
    ingest(home, table_csv(*({"job_id": n, "submit": T0, "start": T0 + 50 * n} for n in (1, 2))))
    assert stored(home)["state"].tolist() == ["running", "running"]
    ingest(home, squeue(at=T0 + 70))
    assert stored(home)["state"].fillna("unknown").tolist() == ["unknown", "running"]


@pytest.mark.parametrize(
    ("recorded", "peak", "node_peak"), [(None, 80, 40), (80, 80, 50), (60, 80, None), (90, 90, None)]
)
def test_steps_from_another_file_give_a_nodes_peak_only_if_they_may_be_all(home, recorded, peak, node_peak):
    steps = {"source": STEPS, "monitor_id": "1", "part": "1.0", "moment": T0 + 5}
    add(home, "s", steps | {"mem_max_bytes": 80, "mem_max_node_bytes": 40}, kind="usage")
    add(home, "s", FINISHED | {"mem_max_bytes": recorded, "mem_max_node_bytes": recorded and 50})
    has(by_id(stored(home))["1"], mem_max_bytes=peak, mem_max_node_bytes=node_peak)


def test_a_job_that_was_held_and_released_is_eligible_when_the_latest_listing_says(home):
    ingest(home, sacct({"State": "PENDING", "Eligible": T0, "Start": "Unknown", "End": "Unknown"}))
    ingest(home, squeue(queued(7, eligible_time=T0 + 50), at=T0 + 60))
    assert stored(home)["eligible"].tolist() == [T0 + 50]
