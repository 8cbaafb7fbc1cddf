"""Monitoring data joined to jobs."""

import itertools

import pytest

from jobcast.ingest.batches import Batch, typed_rows
from jobcast.ingest.source import Findings
from jobcast.store.database import open_database
from jobcast.store.ingests import Given, Ingest, changing, undo_ingest
from jobcast.store.io_series import load_io_series
from jobcast.store.jobs import unmatched_ids
from support.inputs import MIB, T0, by_id, colmet, has, ingest, job_stats, read, sacct, stored, table_csv

MINUTE = T0 + 40  # A whole minute.


def add(home, site, *batches):
    """Stores batches without the suites, which take longer than the rest."""
    with changing(open_database(home), site) as changed:
        ingest = Ingest(changed, "file", "csv", Given())
        for batch in batches:
            ingest.add(batch, batch.rows)
        ingest.finish({}, Findings())
    return ingest.id


def jobs(*ids, **values):
    rows = [{"job_id": job, "submit": T0, "start": T0, "end": T0 + 900} | values for job in ids]
    return Batch("jobs", typed_rows("jobs", rows))


def dump(minute, *entries, target="OST0000"):
    (batch,) = read(job_stats((target, entries), at=MINUTE + 60 * minute)).batches
    return batch


def test_lustre_series_with_a_fall_an_expiry_and_a_new_start_in_any_order(any_home):
    series = [
        dump(0, (1, 100, 0), (2, 10, 0), (3, 50, 0, T0)),
        dump(1, (1, 160, 6), (3, 70, 0, T0 + 70)),
        dump(2, (1, 30, 0), (2, 10, 0), (3, 70, 0, T0 + 70)),
    ]
    for number, order in enumerate([(0, 1, 2), (2, 0, 1), (2, 1, 0, 1)]):
        site = f"s{number}"
        for batch in [jobs("1", "2", "3"), *(series[place] for place in order)][:: (-1) ** number]:
            add(any_home, site, batch)
        assert stored(any_home, site)["read_bytes"].tolist() == [190, 20, 120]
        assert load_io_series(open_database(any_home), site).to_dict("list") == {
            "minute": [MINUTE, MINUTE + 60],
            "read_bytes_per_second": pytest.approx([130 / 60, 40 / 60]),
            "write_bytes_per_second": pytest.approx([6 / 60, 0]),
        }


def test_the_series_of_a_window_has_only_its_minutes_and_their_whole_traffic(any_home):
    for target in ("OST0000", "OST0001"):
        for minute, total in (0, 0), (1, 60), (5, 540), (6, 720):
            add(any_home, "s", dump(minute, (1, total, 0), target=target))
    series = load_io_series(open_database(any_home), "s", MINUTE + 150, MINUTE + 240)
    assert series["minute"].tolist() == [MINUTE + 120, MINUTE + 180]
    assert series["read_bytes_per_second"].tolist() == [4, 4]


def test_undoing_a_dump_joins_its_neighbours(any_home):
    add(any_home, "s", jobs("1"))
    numbers = [
        add(any_home, "s", dump(minute, (1, total, 0))) for minute, total in enumerate([100, 5, 150, 150])
    ]
    assert stored(any_home)["read_bytes"][0] == 250
    undo_ingest(open_database(any_home), "s", numbers[1])
    assert stored(any_home)["read_bytes"][0] == 150
    for number in (numbers[0], *numbers[2:]):
        undo_ingest(open_database(any_home), "s", number)
    assert stored(any_home)["read_bytes"].isna().all() and load_io_series(open_database(any_home), "s").empty


def test_targets_dumped_by_different_servers_add_up(home):
    add(home, "s", jobs("1"), dump(0, (1, 1, 0)), dump(0, (1, 10, 0), target="OST0001"), dump(1, (1, 2, 0)))
    assert stored(home)["read_bytes"][0] == 12


def test_a_dump_ingested_again_with_the_right_pattern_finds_its_jobs(home):
    ingest(home, sacct({}))
    content = job_stats(("OST0000", [("7.500.a", 1, 2), ("7.500.b", 10, 20), ("cp.500.a", 5, 5)]), at=T0 + 60)
    assert ingest(home, content).unmatched == 3
    report = ingest(home, content, lustre_job_id="%j.%u.%H")
    assert (report.merged, report.unmatched) == (2, 1)
    assert report.notes == [
        "1 Lustre entries name no job. They count only towards the file system's traffic."
    ]
    has(by_id(stored(home))["7"], read_bytes=11, write_bytes=22)
    assert unmatched_ids(open_database(home), "s") == {"lustre": ["lustre:cp.500.a"]}


def test_usage_goes_to_the_attempt_of_its_time_whichever_comes_first(any_home):
    attempts = [jobs("9_1", raw_id="1", end=T0 + 50), jobs("9_1", raw_id="1", submit=T0 + 50, start=T0 + 200)]
    recycled = jobs("1", submit=T0 - 10**7, start=T0 - 10**7, end=T0 - 10**7 + 5)
    add(any_home, "s", dump(0, (1, 7, 0)), dump(4, (1, 3, 0)), recycled)
    assert unmatched_ids(open_database(any_home), "s") == {"lustre": ["1"]}
    for attempt in attempts:
        add(any_home, "s", attempt)
    assert stored(any_home)["read_bytes"].fillna(-1).tolist() == [-1, 7, 3]
    assert unmatched_ids(open_database(any_home), "s") == {}


def test_a_colmet_job_spans_files_and_hosts(home):
    first = colmet(
        {1: [(host, t, t, 100, t, 0) for t in (0, 10) for host in ("a", "b")]},
        [(host, t, [1], 1000 + 2 * t, 500, 1) for t in (0, 10) for host in ("a", "b")],
    )
    second = colmet(
        {1: [("a", t, t, 200, t, 0) for t in (20, 30)]},
        [("a", t, [1], 1000 + 2 * t, 500, 1) for t in (20, 30)],
    )
    for number, order in enumerate([(first, second), (second, first, second)]):
        for content in order:
            add(home, f"s{number}", *read(content).batches)
        add(home, f"s{number}", jobs("1"))
        job = by_id(stored(home, f"s{number}", sources=True))["1"]
        has(
            job,
            cpu_seconds=40,
            mem_avg_bytes=300 * MIB,
            read_bytes=80,
            write_bytes=0,
            read_bytes_source="colmet-lustre",
        )
        assert load_io_series(open_database(home), f"s{number}")["read_bytes_per_second"].tolist() == [1.0]


@pytest.mark.parametrize("involved", [True, False])
def test_a_shared_nodes_lustre_bytes_are_not_split(home, involved):
    tasks = {
        job: [(host, t, t, 1, t // 10, 0) for t in (0, 10)] for job, host in ((1, "a"), (2, "a"), (3, "b"))
    }
    nodes = [
        (host, t, present, 5 * t, 0, 1) for t in (0, 10) for host, present in (("a", [1, 2]), ("b", [3]))
    ]
    add(home, "s", jobs("1", "2", "3"), *read(colmet(tasks, nodes, involved=involved)).batches)
    found = stored(home, sources=True)[["read_bytes", "read_bytes_source"]].to_numpy().tolist()
    assert found == [[1, "colmet"], [1, "colmet"], [50, "colmet-lustre"]]


def test_the_order_of_trust_and_the_source_kept(any_home):
    def usage(source, part, **values):
        return Batch(
            "usage",
            typed_rows("usage", [{"source": source, "monitor_id": "1", "part": part, "moment": T0} | values]),
        )

    ingest(
        any_home, table_csv({"job_id": 1, "submit": T0, "end": T0 + 900, "read_bytes": 1, "cpu_seconds": 5})
    )
    numbers = [
        add(any_home, "s", dump(0, (1, 4, 0))),
        add(any_home, "s", *(usage("darshan", run, read_bytes=1.5) for run in "aab")),
        add(any_home, "s", usage("colmet", "a", read_bytes=2, cpu_seconds=99, mem_avg_bytes=8)),
    ]
    has(
        by_id(stored(any_home, sources=True))["1"],
        cpu_seconds=5,
        cpu_seconds_source="csv",
        mem_avg_bytes_source="colmet",
    )
    for number, expected in itertools.zip_longest(
        numbers, [(4, "lustre"), (3, "darshan"), (2, "colmet"), (1, "csv")]
    ):
        assert tuple(stored(any_home, sources=True).loc[0, ["read_bytes", "read_bytes_source"]]) == expected
        if number:
            undo_ingest(open_database(any_home), "s", number)
