"""A small ingest does no more work in a large store than in a small one."""

from contextlib import contextmanager

import pytest
from sqlalchemy import event, text

from jobcast.store.database import open_database
from jobcast.validation import past
from support.inputs import T0, ingest, queued, sacct, squeue, table_csv

GROWING = ("jobs", "records", "measurements", "scripts", "ingests", "repeats", "quarantine", "bookmarks")


def finished(first, count):
    return [
        {"JobID": job, "User": f"user{job % 5}", "Submit": T0 + job, "Start": T0 + job, "End": T0 + job + 60}
        for job in range(first, first + count)
    ]


def poll(home, first):
    """New and repeated jobs, the queue, a script, and a log whose header describes the site."""
    ingest(home, sacct(*finished(first - 5, 30)))
    ingest(home, squeue(queued(first + 25), at=T0 + first))
    ingest(home, f"#!/bin/sh\necho {first}\n", name=f"{first}.sh")
    ingest(home, f"; MaxProcs: 8\n{first} 0 1 60 2 -1 -1 2 90 -1 1 1 1 1 1 -1 -1 -1\n")


def grow(home, count):
    """Adds jobs and scripts to this site and then to another, and as many ingests in a format of their own."""
    usual = {"submit": T0, "start": T0, "end": T0 + 60}
    jobs = [usual | {"job_id": f"old{n}", "array_id": f"old{n}", "script": n} for n in range(count)]
    for site in ("s", "other"):
        ingest(home, table_csv(*jobs), site=site)
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})"
    with open_database(home).begin() as connection:
        for rows in (
            "ingests (site_id, at, file, format, generated) SELECT 1, i, '', 'lsf', false",
            "repeats (site_id, ingest_id, record_ids) SELECT 1, 1, ''",
            "measurements (site_id, ingest_id, source, monitor_id, moment) SELECT 1, 1, 'colmet', 'm' || i, i",
        ):
            connection.execute(text(f"{numbers} INSERT INTO {rows} FROM n"))


@contextmanager
def listening(engine, name, listener):
    event.listen(engine, name, listener)
    yield
    event.remove(engine, name, listener)


def test_sqlite_takes_no_more_steps(home, monkeypatch):
    monkeypatch.setattr(past, "SAMPLE_JOBS", 20)
    engine, steps = open_database(home), []

    def count(connection, *_):
        connection.connection.driver_connection.set_progress_handler(lambda: steps.append(1), 10)

    def steps_of(first):
        steps.clear()
        with listening(engine, "before_cursor_execute", count):
            poll(home, first)
        return len(steps)

    poll(home, 100)
    small = steps_of(125)
    grow(home, 1500)
    assert steps_of(150) < 1.1 * small


@pytest.mark.stack
@pytest.mark.parametrize("any_home", ["postgresql"], indirect=True)
def test_postgresql_reads_no_more_rows(any_home, monkeypatch):
    monkeypatch.setattr(past, "SAMPLE_JOBS", 20)
    engine, read = open_database(any_home), dict.fromkeys(GROWING, 0)
    poll(any_home, 100)
    grow(any_home, 8000)
    with engine.begin() as connection:
        connection.execute(text("ANALYZE"))
    engine.dispose()

    def count(connection):
        """These counts may go on from one transaction to the next."""
        counts = "SELECT relname, seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables"
        for table, rows in connection.connection.driver_connection.execute(counts):
            if table in read:
                read[table] = max(read[table], rows)

    with listening(engine, "commit", count):
        poll(any_home, 125)
    assert read["jobs"] > 0
    assert max(read.values()) < 2000, read
