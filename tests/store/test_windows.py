"""Windows, the queue and "changed since", each against a filter of the whole table."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import delete

from jobcast.ingest.batches import Batch, Listing
from jobcast.ingest.source import Findings
from jobcast.jobs import column_array, is_queued, job_table, latest_moment, runtime_seconds
from jobcast.recent import kept_rows
from jobcast.store import pages, revisions
from jobcast.store.database import open_database
from jobcast.store.history import changed_since, load_history
from jobcast.store.ingests import Given, Ingest, changing, undo_ingest
from jobcast.store.jobs import job_counts, jobs_by_id, load_jobs, queued_jobs
from jobcast.store.migrations.versions import r0006_windows
from jobcast.store.schema.jobs import page_summaries
from jobcast.store.sites import site_info
from support.inputs import T0

SCRIPTS = ["#!/bin/sh\nrun a\n", "#!/bin/sh\nrun b\n", None]


def add(engine, jobs, listed_at=None):
    listing = None if listed_at is None else Listing(listed_at, listed_at)
    with changing(engine, "s") as changed:
        one = Ingest(changed, "file", "csv", Given())
        one.add(Batch("jobs", jobs, listing=listing), jobs)
        one.finish({}, Findings())


def drawn_jobs(seed, count, first=0):
    """Out of order, with ties, long jobs, queued ones, and ones that the log says little of."""
    random = np.random.default_rng(seed)
    submit = T0 + 10.0 * (np.arange(first, first + count) + random.integers(-9, 9, count))
    start = np.where(random.random(count) < 0.85, submit + 10 * random.integers(0, 5, count), np.nan)
    end = np.where(random.random(count) < 0.85, start + random.choice([0, 10, 30, 500], count), np.nan)
    unfinished = np.where(np.isnan(start), "pending", "running")
    state = np.where(np.isnan(end), np.where(random.random(count) < 0.7, unfinished, ""), "completed")
    return job_table(
        {"job_id": np.arange(first, first + count).astype(str), "submit": submit, "start": start, "end": end}
        | {"state": state, "user": random.choice(["a", "b", "c", ""], count, p=[0.7, 0.1, 0.1, 0.1])}
        | {"script": random.choice(SCRIPTS, count)}
    )


def left_of(jobs, until=np.inf):
    moments = jobs[["submit", "start", "end"]].max(axis=1).to_numpy()
    return np.where(is_queued(jobs) | (moments >= until), np.inf, moments)


@pytest.fixture
def engine(any_home, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_JOBS", 8)
    engine, jobs = open_database(any_home), drawn_jobs(0, 90)
    add(engine, jobs)
    add(engine, jobs[is_queued(jobs)][::2].reset_index(drop=True), listed_at=T0 + 700)
    return engine


def test_a_window_holds_the_jobs_that_were_in_the_system(engine):
    whole = load_jobs(engine, "s")
    for since, until, latest in itertools.product([None, T0 + 300], [None, T0 + 600], [None, 0, 7, 500]):
        expected = whole[whole["submit"] <= (until or np.inf)]
        left = left_of(expected, until or np.inf)
        inside = left >= (since or -np.inf)
        gone = [row for row in np.argsort(left, kind="stable") if inside[row] and np.isfinite(left[row])]
        inside[gone[: max(len(gone) - latest, 0)] if latest is not None else []] = False
        found = load_jobs(engine, "s", since=since, until=until, latest=latest)
        pd.testing.assert_frame_equal(found, expected[inside].reset_index(drop=True))


def test_the_queue_named_jobs_and_counts_agree_with_the_whole_table(engine):
    whole = load_jobs(engine, "s")
    pd.testing.assert_frame_equal(queued_jobs(engine, "s"), whole[is_queued(whole)].reset_index(drop=True))
    assert jobs_by_id(engine, "s", ["5", "none"], ["user", "job_id"])["job_id"].tolist() == ["5"]
    assert list(load_jobs(engine, "s", columns=["user", "cpus"])) == ["user", "cpus"]
    ran = (runtime_seconds(whole) > 0).sum()
    assert job_counts(engine, "s") == (90, ran, whole["submit"].min(), latest_moment(whole))


def test_a_window_opens_only_its_own_pages(home, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_JOBS", 8)
    times = T0 + 100.0 * np.arange(400)
    jobs = {"job_id": np.arange(400).astype(str), "submit": times, "start": times, "end": times + 5}
    add(engine := open_database(home), job_table(jobs))
    opened, read = set(), pages.read_page
    monkeypatch.setattr(pages, "read_page", lambda *given: opened.add(given[2]) or read(*given))
    assert len(load_jobs(engine, "s", latest=10)) == 10
    assert len(load_jobs(engine, "s", since=times[80], until=times[87])) == 8
    assert opened == {10, 48, 49}


def test_jobs_share_one_copy_of_a_script(engine):
    scripts = column_array(load_jobs(engine, "s"), "script")
    assert len({id(text) for text in scripts if text}) == 2


@pytest.mark.parametrize("until", [None, T0 + 605])
def test_the_bounded_history_is_what_the_rule_keeps_of_the_whole(engine, until):
    whole = load_jobs(engine, "s", until=until)
    left = left_of(whole, until or np.inf)
    kept = kept_rows(pd.factorize(whole["user"])[0], left, 12)
    found = load_history(engine, "s", 12, until).jobs
    assert sorted(left[whole["job_id"].isin(found["job_id"])]) == sorted(left[kept])


def test_changes_since_a_revision_bring_a_table_up_to_date(engine):
    held = load_history(engine, "s", 1000)
    assert changed_since(engine, "s", held.revision, 1000).jobs.empty
    waiting = queued_jobs(engine, "s")[:3]
    add(engine, waiting.assign(start=T0 + 2000.0, end=T0 + 2010.0, state="completed"))
    add(engine, drawn_jobs(1, 10, first=90))

    update = changed_since(engine, "s", held.revision, 1000)
    assert len(update.jobs) == 13
    joined = pd.concat([held.jobs, update.jobs]).drop_duplicates("id", keep="last").sort_values("id")
    fresh = load_history(engine, "s", 1000)
    pd.testing.assert_frame_equal(joined.set_index("id"), fresh.jobs.set_index("id").sort_index())
    assert update.revision == fresh.revision
    assert update.queued_ids.tolist() == sorted(fresh.jobs["id"][is_queued(fresh.jobs)])
    assert changed_since(engine, "s", held.revision, 12) is None


def test_a_reader_is_told_to_load_anew_when_changes_cannot_be_listed(engine, monkeypatch):
    first = site_info(engine, "s").revision
    assert changed_since(engine, "s", first + 1, 1000) is None
    add(engine, drawn_jobs(1, 3, first=90))
    undo_ingest(engine, "s")
    assert changed_since(engine, "s", first, 1000) is None

    monkeypatch.setattr(revisions, "REVISIONS_KEPT", 1)
    seen = []
    for number in (100, 101):
        seen.append(site_info(engine, "s").revision)
        add(engine, drawn_jobs(1, 1, first=number))
    assert changed_since(engine, "s", seen[0], 1000) is None
    assert changed_since(engine, "s", seen[1], 1000).jobs["job_id"].tolist() == ["101"]


def test_the_migration_summarises_pages_as_the_store_does(any_home):
    add(engine := open_database(any_home), drawn_jobs(2, pages.PAGE_JOBS + 5))
    with engine.begin() as connection:
        written = connection.execute(page_summaries.select()).all()
        connection.execute(delete(page_summaries))
        r0006_windows.summarise_pages(connection)
        assert connection.execute(page_summaries.select()).all() == written
    assert len(written) == 1
