"""Pruning, against a twin site that is never pruned."""

import itertools
import random
import time
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from sqlalchemy import event, func, select

from jobcast.errors import JobcastError
from jobcast.ingest.batches import Batch, Listing, typed_rows
from jobcast.ingest.source import Findings
from jobcast.store import merge
from jobcast.store.database import open_database
from jobcast.store.ingests import Given, Ingest, changing, list_ingests, undo_ingest
from jobcast.store.io_series import load_io_series
from jobcast.store.jobs import load_jobs
from jobcast.store.pruning import dumps, ingests, steps
from jobcast.store.pruning.records import _still_needed
from jobcast.store.schema.base import metadata
from jobcast.store.served import prune_served, save_served
from jobcast.store.sites import site_info
from support.inputs import T0, ingest, job_stats, read, table_csv

DAY = 86_400
MINUTE = T0 + 40
WAITING = {"job_id": "1", "submit": T0, "state": "pending", "requested_seconds": 60}
RUNNING = WAITING | {"state": "running", "start": T0, "requested_seconds": 70}
FINISHED = RUNNING | {"state": "completed", "end": T0 + 900, "requested_seconds": 80}


def add(engine, site, batch, given=Given(), findings=None):  # noqa: B008
    with changing(engine, site) as changed:
        one = Ingest(changed, "file", "csv", given)
        one.add(batch, batch.rows)
        one.finish({"file": "file"}, findings or Findings())
    return one.id


def jobs(*rows, listed=None):
    return Batch("jobs", typed_rows("jobs", list(rows)), listing=listed and Listing(T0 + listed, T0 + listed))


def dump(minute, *entries, target="OST0000"):
    (batch,) = read(job_stats((target, entries), at=MINUTE + 60 * minute)).batches
    return batch


def usage(**values):
    row = {"source": "colmet", "monitor_id": "1", "part": "a", "moment": T0 + 5} | values
    return Batch("usage", typed_rows("usage", [row]))


def script(monitor_id, text, moment=T0 + 5):
    row = {"source": "scripts", "monitor_id": monitor_id, "moment": moment, "script": text}
    return Batch("scripts", typed_rows("scripts", [row]))


def prune_all(engine, site):
    return ingests.prune_ingests(engine, site, time.time(), time.time())


def rows(engine, name, site="s"):
    table = metadata.tables[name]
    with engine.connect() as connection:
        return connection.scalar(select(func.count()).where(table.c.site_id == site_info(engine, site).id))


def assert_twins(engine):
    assert_frame_equal(load_jobs(engine, "s", True), load_jobs(engine, "twin", True))
    assert_frame_equal(load_io_series(engine, "s"), load_io_series(engine, "twin"))


@pytest.mark.stack
def test_pruning_changes_no_job_then_or_after_later_ingests_and_undos(any_home, monkeypatch):
    monkeypatch.setattr(steps, "ROWS_A_STEP", 4)
    monkeypatch.setattr(ingests, "INGESTS_A_STEP", 9)
    monkeypatch.setattr(dumps, "DUMPS_A_STEP", 2)
    engine, other = open_database(any_home), WAITING | {"job_id": "2", "priority": 5}
    old = [
        *(script("1", "hello", T0 + moment) for moment in (5, 6)),
        *(usage(cpu_seconds=cpu, mem_avg_bytes=9 - cpu) for cpu in (1, 2, 3)),
        *(dump(minute, (1, total, 1)) for minute, total in enumerate([100, 160, 30])),
        dump(0, (1, 7, 0), target="OST0001"),
        jobs(WAITING, other, WAITING | {"job_id": "3"}, listed=1),
        jobs(RUNNING, other, listed=2),
        jobs(FINISHED),
    ]
    for batch, site in itertools.product(old, ("s", "twin")):
        add(engine, site, batch)
    revision = site_info(engine, "s").revision
    assert prune_all(engine, "s") == {
        "ingests": 11,
        "records": 1,
        "quarantined_rows": 0,
        "lustre_dumps": 2,
        "measurements": 5,
        "io_intervals": 0,
    }
    assert site_info(engine, "s").revision == revision
    assert rows(engine, "repeats") == 0
    assert rows(engine, "listings") == 1
    assert not any(prune_all(engine, "s").values())
    assert_twins(engine)

    later = [old[6], dump(3, (1, 50, 1)), jobs(FINISHED | {"gpus": 1}, listed=3)]
    numbers = [(site, add(engine, site, batch)) for batch in later for site in ("s", "twin")]
    assert load_jobs(engine, "s")["read_bytes"][0] == 217
    assert_twins(engine)
    assert "1 Lustre dumps were skipped" in list_ingests(engine, "s")[2].report["notes"][0]
    for site, number in numbers[2:]:
        undo_ingest(engine, site, number)
    assert_twins(engine)


@st.composite
def record(draw):
    def maybe(*values):
        return draw(st.sampled_from([None, *values]))

    stage = draw(st.integers(0, 2))
    return {
        "job_id": "1",
        "submit": T0,
        "state": ("pending", "running", maybe("failed", "requeued"))[stage],
        "start": maybe(T0 + 1, T0 + 2) if stage else None,
        "end": maybe(T0 + 8, T0 + 9) if stage == 2 else None,
        "requested_seconds": maybe(1, 2),
        "limit_seconds": maybe(1, 2, float("inf")),
        "mem_max_bytes": maybe(1, 2),
        "mem_max_node_bytes": maybe(None, None, 1),
        "listed_at": maybe(1, 2, 3),
    }


@settings(max_examples=6, suppress_health_check=list(HealthCheck))
@given(st.lists(record(), min_size=30, max_size=30), st.integers(0, 99))
def test_a_superseded_record_never_wins_again(said, seed):
    chance = random.Random(seed)
    picks = [chance.sample(range(len(said)), 8) for _ in range(150)]
    held = typed_rows("jobs", said).assign(listed_at=[each["listed_at"] for each in said], source="csv")
    held = (
        held.astype({"listed_at": float})
        .take(list(itertools.chain(*picks)))
        .rename_axis("digest")
        .reset_index()
    )
    held["job"] = held.index // 8
    old = held[(held.index % 8 < 6) & (held["state"] != "requeued")]
    superseded = old.index[~_still_needed(old.reset_index(drop=True))]
    assert_frame_equal(merge.merge_records(held.drop(superseded)), merge.merge_records(held))


def test_a_pruned_ingest_cannot_be_undone_and_the_site_stays_as_it_was_described(home):
    engine = open_database(home)
    first = add(engine, "s", jobs(WAITING), Given(64, generated=True), Findings(timezone="Asia/Tokyo"))
    second = add(engine, "s", jobs(FINISHED), Given(32))
    ingest(home, table_csv(FINISHED, FINISHED | {"job_id": "2"}, {"job_id": "3", "submit": "soon"}))
    assert prune_all(engine, "s")["quarantined_rows"] == 1
    assert [each.report["quarantined"] for each in list_ingests(engine, "s")] == [1]
    for number in (first, second, None):
        with pytest.raises(JobcastError, match="have been pruned"):
            undo_ingest(engine, "s", number)
    undo_ingest(engine, "s", add(engine, "s", jobs(WAITING | {"job_id": "9"}), Given(8, "UTC")))
    info = site_info(engine, "s")
    assert (info.capacity_cpus, info.timezone) == (32, "Asia/Tokyo")
    assert info.generated


def test_of_very_many_ingests_only_the_latest_and_the_last_weeks_stay(home, monkeypatch):
    monkeypatch.setattr(ingests, "MANY_INGESTS", 2)
    engine, now = open_database(home), time.time()
    for _ in range(4):
        add(engine, "s", jobs(listed=1))
    assert ingests.prune_ingests(engine, "s", now - 84 * DAY, now + 6 * DAY)["ingests"] == 0
    assert ingests.prune_ingests(engine, "s", now - 82 * DAY, now + 8 * DAY)["ingests"] == 2


def test_what_matches_no_job_goes_once_it_has_waited_for_long_enough(any_home):
    engine = open_database(any_home)
    for batch in script("7", "alone"), script("8", "shared"), usage(monitor_id="7", cpu_seconds=1):
        add(engine, "s", batch)
    now = time.time()
    add(engine, "s", usage(moment=now, cpu_seconds=4))
    add(engine, "s", jobs(WAITING | {"job_id": "2", "script": "shared"}))
    assert prune_all(engine, "s")["measurements"] == 0
    assert ingests.prune_ingests(engine, "s", time.time(), time.time(), now)["measurements"] == 3
    assert rows(engine, "scripts") == 1
    add(engine, "s", jobs(FINISHED | {"end": now + 5}))
    assert load_jobs(engine, "s")["cpu_seconds"][0] == 4


def test_a_dump_that_can_be_undone_keeps_its_neighbours(home):
    engine = open_database(home)
    add(engine, "s", jobs(FINISHED))
    for minute in (0, 1, 3):
        add(engine, "s", dump(minute, (1, 100 + minute, 0)))
    before = time.time()
    late = add(engine, "s", dump(2, (1, 5, 0)))
    assert ingests.prune_ingests(engine, "s", before, time.time())["lustre_dumps"] == 1
    undo_ingest(engine, "s", late)
    assert load_jobs(engine, "s")["read_bytes"][0] == 103


def test_the_io_series_keeps_its_latest_days_once(any_home):
    engine = open_database(any_home)
    starts = pd.Series([MINUTE + DAY * day + 60.0 * minute for day in (0, 50) for minute in range(3)])
    spans = pd.DataFrame({"start": starts, "end": starts + 60, "read_bytes": 5.0, "write_bytes": 5.0})
    for _ in range(2):
        add(engine, "s", replace(usage(), io=spans.assign(source="colmet-lustre", part="file")))
    whole, intervals = load_io_series(engine, "s"), rows(engine, "io_intervals")
    assert ingests.prune_io_series(engine, "s", 30 * DAY) == 0
    assert prune_all(engine, "s")["io_intervals"] == intervals // 2
    assert ingests.prune_io_series(engine, "s", 30 * DAY) > 0
    assert_frame_equal(
        load_io_series(engine, "s"), whole[whole["minute"] > MINUTE + DAY].reset_index(drop=True)
    )


def test_pruning_costs_what_is_old_and_not_what_is_stored(home):
    def steps_of_sqlite(site, young):
        add(engine, site, jobs(FINISHED))
        save_served(engine, site, [({"job_id": "1", "runtime": answer}, 0)])
        before, ids = time.time(), [str(number) for number in range(2, young)]
        add(engine, site, jobs(*(FINISHED | {"job_id": job_id} for job_id in ids)))
        save_served(engine, site, [({"job_id": job_id, "runtime": answer}, before + 1) for job_id in ids])
        counted.clear()
        assert ingests.prune_ingests(engine, site, before, time.time())["ingests"] == 1
        assert prune_served(engine, site, before) == 1
        return len(counted)

    engine, counted, answer = open_database(home), [], {"model": "last2", "estimate": 1}
    event.listen(
        engine, "checkout", lambda driver, *_: driver.set_progress_handler(lambda: counted.append(1), 10)
    )
    few = steps_of_sqlite("small", 5)
    assert steps_of_sqlite("large", 1000) < 1.3 * few
