"""Each running job's IO so far."""

import time

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from jobcast.ingest.monitors import colmet as colmet_reader
from jobcast.store.database import open_database
from jobcast.store.job_io import load_job_io
from jobcast.store.pruning.ingests import prune_ingests
from support.inputs import T0, colmet, ingest, job_stats, stored, table_csv

START = T0 + 100  # A whole five minutes.


def so_far(home, after, *ids, site="s", start=START):
    """Each job's points, with their times counted from the start."""
    running = pd.DataFrame({"job_id": ids, "raw_id": np.nan, "start": start}, index=list(ids))
    found = load_job_io(open_database(home), site, running, START + after)
    assert list(found) == ["job", "at", "read_bytes", "write_bytes"]
    found["at"] -= START
    return {job: own.iloc[:, 1:].to_numpy().tolist() for job, own in found.groupby("job")}


def dump(home, after, *entries, site="s", target="OST0000"):
    ingest(home, job_stats((target, entries), at=START + after), site=site)


def test_lustre_gives_the_course_up_to_the_last_dump_and_an_idle_job_has_moved_nothing(any_home):
    for after, read in (60, 10), (120, 30), (180, 30), (240, 1000):
        dump(any_home, after, (1, read, 1))
    dump(any_home, 120, (1, 5, 0), target="OST0001")
    assert so_far(any_home, 239, "1", "2") == {
        "1": [[0, 0, 0], [60, 10, 1], [120, 35, 1], [180, 35, 1]],
        "2": [[0, 0, 0], [180, 0, 0]],
    }
    assert so_far(any_home, 59, "1", "2") == {}
    # No entry has the id of any running job, so the ids may be of another pattern.
    assert so_far(any_home, 239, "2") == {}
    assert so_far(any_home, 239) == {}


def test_a_long_job_keeps_its_total_with_fewer_points_for_its_early_hours(any_home):
    times = range(600, 86_401, 600)
    ingest(any_home, "".join(job_stats(("OST0000", [(1, after, 0)]), at=START + after) for after in times))
    course = so_far(any_home, 86_000, "1")["1"]
    assert all(at == read for at, read, _ in course)
    assert [at for at, _, _ in course[-73:]] == list(times[-74:-1])
    assert len(course) < 95


def test_activity_before_the_moment_is_unknown_until_its_dump(home):
    dump(home, 60, (1, 10, 0))
    later = job_stats(("OST0000", [(1, 99, 0)]), at=START + 70)
    ingest(home, later.replace(f"taken_at: {START + 70}", f"taken_at: {START + 300}"))
    assert so_far(home, 200, "1")["1"][-1] == [60, 10, 0]
    assert so_far(home, 300, "1")["1"][-1] == [300, 99, 0]


def test_an_earlier_attempt_is_left_out_and_the_raw_id_is_used(home):
    dump(home, -600, (7, 500, 0))
    dump(home, 60, (7, 520, 0))
    running = pd.DataFrame({"job_id": ["5_2"], "raw_id": ["7"], "start": [START]}, index=[41])
    found = load_job_io(open_database(home), "s", running, START + 60)
    assert found.to_numpy().tolist() == [[41, START, 0, 0], [41, START + 60, 20, 0]]


def colmet_file(seconds, involved=lambda t: [1], hosts="ab"):
    """On each host the job's tasks read a byte a second, and its node reads two from Lustre."""
    tasks = {1: [(host, 100 + t, t, 1, t, 0) for t in seconds for host in "ab"]}
    nodes = [(host, 100 + t, involved(t), 5000 + 2 * t, 70, 9) for t in seconds for host in hosts]
    return colmet(tasks, nodes)


@pytest.mark.parametrize("slice_bytes", [2**24, 1000])
def test_colmet_is_cut_inside_a_file_and_adds_up_hosts_over_files(home, monkeypatch, slice_bytes):
    monkeypatch.setattr(colmet_reader, "_SLICE_BYTES", slice_bytes)
    for seconds in range(660, 1201, 60), range(0, 601, 60), range(660, 1201, 60):
        ingest(home, colmet_file(seconds))
    assert so_far(home, 1000, "1", "2") == {"1": [[t, 4 * t, 0] for t in (0, 300, 600, 900)]}


def test_colmet_falls_back_to_the_tasks_counters_only_once_the_node_is_shared(home):
    ingest(home, colmet_file(range(0, 901, 60), lambda t: [1, 2] if t == 420 else [1]))
    assert so_far(home, 300, "1")["1"][-1] == [300, 1200, 0]
    assert so_far(home, 900, "1")["1"][-1] == [900, 1800, 0]
    ingest(home, colmet_file(range(0, 901, 60), hosts="a"), site="one-host")
    assert so_far(home, 900, "1", site="one-host")["1"][-1] == [900, 1800, 0]


def test_counters_that_begin_again_later_change_nothing_before(home):
    ingest(home, colmet_file(range(0, 601, 60)))
    before = so_far(home, 600, "1")
    ingest(home, colmet({1: [("a", 1000, 1, 1, 0, 0)]}, [("a", 1000, [1], 0, 0, 0)]))
    assert so_far(home, 600, "1") == before


def test_lustre_comes_before_colmet_once_it_has_seen_the_job(home):
    ingest(home, colmet_file(range(0, 901, 60)))
    dump(home, 400, (1, 7, 7))
    assert so_far(home, 399, "1")["1"][-1] == [300, 1200, 0]
    assert so_far(home, 900, "1") == {"1": [[0, 0, 0], [400, 7, 7]]}


def test_pruning_keeps_a_running_jobs_course_and_never_moves_bytes_before_their_time(any_home):
    job = {"submit": T0, "start": START}
    ingest(
        any_home, table_csv(job | {"job_id": 1}, job | {"job_id": 2}, job | {"job_id": 3, "end": START + 200})
    )
    ingest(any_home, colmet_file(range(0, 901, 60)))
    for after in 60, 120, 180:
        dump(any_home, after, (2, after, 0), (3, after, 0))
    before, jobs, later = so_far(any_home, 900, "1", "2"), stored(any_home), time.time() + 1
    assert [len(points) for points in before.values()] == [4, 4]
    assert prune_ingests(open_database(any_home), "s", later, later, later)["measurements"] > 0
    assert so_far(any_home, 900, "1", "2") == before
    assert so_far(any_home, 130, "3") == {}
    assert so_far(any_home, 190, "3") == {"3": [[0, 0, 0], [180, 180, 0]]}
    assert_frame_equal(stored(any_home), jobs)
