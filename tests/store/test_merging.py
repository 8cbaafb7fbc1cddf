"""Order-independent merging and undo, on SQLite and PostgreSQL, against a slow and obvious twin."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from sqlalchemy import select

from jobcast.ingest.batches import Batch, typed_rows
from jobcast.ingest.source import Findings
from jobcast.jobs import COLUMNS, SCRIPT_DTYPE, TEXT_COLUMNS, job_table
from jobcast.store import merge, pages
from jobcast.store.database import open_database
from jobcast.store.frames import read_frame
from jobcast.store.ingests import Given, Ingest, changing, undo_ingest
from jobcast.store.jobs import load_jobs
from jobcast.store.schema import jobs as schema
from jobcast.store.sites import site_info
from support.inputs import T0, by_id, has, ingest, queued, sacct, squeue, stored, table_csv

_sites = (f"site{number}" for number in itertools.count())


def add(engine, site, records):
    rows = typed_rows("jobs", records)
    with changing(engine, site) as changed:
        ingest = Ingest(changed, "file", "csv", Given())
        ingest.add(Batch("jobs", rows), rows)
        ingest.finish({}, Findings())
    return ingest.id


@st.composite
def record(draw):
    stage = draw(st.integers(0, 2))
    known = {"job_id": draw(st.sampled_from("123")), "submit": draw(st.sampled_from([T0, T0 + 1]))}
    known |= {"state": ("pending", "running", "failed")[stage], "start": T0 + 5 if stage else None}
    return known | {
        "end": T0 + 9 if stage == 2 else None,
        "requested_seconds": draw(st.sampled_from([None, 100 + stage])),
        "priority": draw(st.sampled_from([None, stage])),
        "script": draw(st.sampled_from([None, f"stage {stage}"])),
    }


def obviously_merged(files):
    jobs = {}
    for said in sorted(
        itertools.chain(*files), key=lambda said: ("pending", "running", "failed").index(said["state"])
    ):
        job = jobs.setdefault((said["submit"], said["job_id"]), {})
        for name, value in said.items():
            if value is not None and not (name in ("requested_seconds", "script") and name in job):
                job[name] = value
    return job_table([jobs[key] for key in sorted(jobs)]).astype({"script": SCRIPT_DTYPE})


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.lists(record(), min_size=1, max_size=6), min_size=2, max_size=3),
    st.randoms(use_true_random=False),
)
def test_any_order_of_ingests_and_undos_gives_what_the_rest_say(any_home, monkeypatch, files, chance):
    monkeypatch.setattr(pages, "PAGE_JOBS", 2)
    engine, site = open_database(any_home), next(_sites)
    files = [*files, files[0]]
    chance.shuffle(files)
    kept = {add(engine, site, records): records for records in files}
    while kept:
        assert_frame_equal(load_jobs(engine, site), obviously_merged(kept.values()))
        del kept[undo_ingest(engine, site, chance.choice(list(kept))).id]
    assert load_jobs(engine, site).empty


def random_records(random, job_ids):
    """Any value may be unknown, and the state need not fit the times."""
    words = {name: ["a", "b"] for name in TEXT_COLUMNS} | {
        "state": ["pending", "running", "failed", "requeued"]
    }
    values = {name: words.get(name, [1, 2, 3]) for name in COLUMNS} | {"limit_seconds": [1, np.inf]}
    columns = {name: random.choice([None, *values[name]], len(job_ids)) for name in COLUMNS}
    return pd.DataFrame(columns | {"job_id": [str(job) for job in job_ids], "submit": T0})


def test_the_short_cuts_for_an_only_record_and_for_pages_give_what_a_full_merge_gives(any_home, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_JOBS", 8)
    engine, random = open_database(any_home), np.random.default_rng(0)
    # Batches that fill a page, add to one, write one anew, and change stored ones once and twice.
    for batches in ([range(19), range(19, 21), range(16, 30)], [[1, 9, 28], [1, *range(30, 70), 69]]):
        with changing(engine, "s") as site:
            ingest = Ingest(site, "file", "csv", Given())
            for job_ids in batches:
                rows = typed_rows("jobs", random_records(random, job_ids))
                ingest.add(Batch("jobs", rows), rows)
    with engine.connect() as connection:
        records = read_frame(connection, select(schema.records)).drop(columns="id")
        expected = merge._consistent(merge._merged(records))
        rows = read_frame(connection, select(*schema.jobs.c[tuple(expected)]).order_by("id"))
        paged = expected.drop(columns="monitor_id")
        found = [
            pages.read_page(connection, site.site_id, page, list(paged)).to_pandas() for page in range(9)
        ]
    assert len(expected) == 70
    assert_frame_equal(rows, expected)
    assert_frame_equal(pd.concat(found, ignore_index=True), paged)


def test_records_that_contradict_each_other_merge_alike_in_any_order(home):
    engine, job = open_database(home), {"job_id": "1", "submit": T0, "start": T0}
    records = [
        job | {"end": T0 + 9, "user": user, "cpu_seconds": cpu}
        for user, cpu in (("a", 1), ("b", 1), ("c", 2))
    ]
    results = set()
    for order in itertools.permutations(records):
        site = next(_sites)
        for said in order:
            add(engine, site, [said])
        results.add(load_jobs(engine, site).to_csv())
    assert len(results) == 1 and load_jobs(engine, site)["cpu_seconds"][0] == 2


def test_the_revision_changes_only_when_jobs_do(any_home):
    engine, records = open_database(any_home), [{"job_id": "1", "submit": T0}]
    revisions = []
    for said in (records, records, [records[0] | {"user": "ann"}]):
        add(engine, "s", said)
        revisions.append(site_info(engine, "s").revision)
    assert revisions[0] == revisions[1] < revisions[2]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_the_live_queue_over_time(any_home, order):
    limit = {"time_limit": 7}
    files = [
        squeue(queued(1, priority=1, state_reason="Priority"), queued(2), queued(3), at=T0 + 5),
        squeue(queued(1, priority=9, state_reason="Resources", **limit), at=T0 + 100),
        sacct(
            {"JobID": 2, "TimelimitRaw": 7},
            {"JobID": 4, "State": "PENDING", "Submit": T0 + 200, "Start": "None"},
        ),
    ]
    numbers = {place: ingest(any_home, files[place]).ingest for place in order}
    jobs = by_id(stored(any_home))
    has(jobs["1"], state="pending", priority=9, pending_reason="Resources", requested_seconds=3600)
    has(jobs["2"], state="completed", requested_seconds=3600)
    has(jobs["3"], state=None)
    has(jobs["4"], state="pending")
    undo_ingest(open_database(any_home), "s", numbers[1])
    jobs = by_id(stored(any_home))
    has(jobs["1"], priority=1, pending_reason="Priority")
    has(jobs["3"], state="pending")


def test_an_empty_queue_ends_all_waiting(home):
    ingest(home, squeue(queued(1)))
    assert ingest(home, squeue(at=T0 + 9)).read == 0
    assert stored(home)["state"].isna().all()


def test_a_job_submitted_in_the_repeated_hour_is_one_job(home):
    job = {"job_id": 1, "submit": "2023-10-29 02:30:00"}
    ingest(home, table_csv(job | {"state": "pending"}), timezone="Europe/Paris")
    assert ingest(home, table_csv(job | {"start": "2023-10-29 03:00:00"})).merged == 1
    assert (stored(home)["start"] - stored(home)["submit"]).tolist() == [1800]


def test_undo_takes_back_a_wrong_zone_and_capacity(any_home):
    engine, content = open_database(any_home), table_csv({"job_id": 1, "submit": "2023-11-14 23:13:20"})
    ingest(any_home, "; MaxProcs: 8\n9 0 1 60 2 -1 -1 2 90 -1 1 1 1 1 1 -1 -1 -1\n")
    ingest(any_home, content, timezone="Asia/Tokyo", capacity=99)
    assert (site_info(engine, "s").timezone, site_info(engine, "s").capacity_cpus) == ("Asia/Tokyo", 99)
    undo_ingest(engine, "s")
    assert (site_info(engine, "s").timezone, site_info(engine, "s").capacity_cpus) == (None, 8)
    ingest(any_home, content, timezone="Europe/Paris")
    assert stored(any_home)["submit"].tolist() == [0, T0] and math.isnan(stored(any_home)["end"][1])


def test_one_absurd_time_in_a_listing_hides_no_later_job(home):
    ingest(home, squeue(queued(1), queued(2), queued(3, submit_time=4 * T0)))
    ingest(home, sacct({"State": "PENDING", "Submit": T0 + 60}))
    has(by_id(stored(home))["7"], state="pending")
