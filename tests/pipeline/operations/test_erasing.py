import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import LargeBinary, select

from jobcast.errors import JobcastError
from jobcast.pipeline.operations import erasing
from jobcast.serving.tokens import Tokens
from jobcast.settings.forecast import Cluster, RunningLimit
from jobcast.store.database import open_database
from jobcast.store.frames import unpack
from jobcast.store.schema.base import metadata
from jobcast.store.tokens import create_token
from support.inputs import T0, ingest, job_stats, stored, table_csv

ROWS = [
    {"job_id": n, "submit": T0, "user": user, "script": f"cd /{user}/work"}
    for n, user in enumerate(["zelda", "bo"])
]


def files_with_the_name(home):
    files = [path for path in home.path.rglob("*") if path.is_file() and "inputs" not in path.parts]
    return [path.name for path in files if b"zelda" in path.read_bytes()]


def packed_text(home):
    columns = [
        column
        for table in metadata.tables.values()
        for column in table.c
        if isinstance(column.type, LargeBinary)
    ]
    with open_database(home).connect() as connection:
        return str(
            [
                unpack(blob).to_pydict()
                for each in columns
                for blob in connection.scalars(select(each))
                if blob
            ]
        )


def test_the_name_is_in_no_byte_of_the_home(any_home, monkeypatch):
    monkeypatch.setattr("jobcast.store.pages.PAGE_JOBS", 2)
    home, engine = any_home, open_database(any_home)
    ingest(home, table_csv(*ROWS, {"job_id": 3, "submit": "zelda_1"}), "zelda.csv")
    ingest(home, job_stats(("OST0000", [("cp.zelda", 1, 1), (1, 2, 2)]), at=T0))
    ingest(home, "#!/bin/sh\n#SBATCH -t 5\ncd /home/zelda\n", "77.sh")
    create_token(engine, "s", "read", "for zelda")
    hers, his = (create_token(engine, "s", "user", user=user) for user in ("zelda", "bo"))
    Tokens(home).refresh()
    if engine.dialect.name == "sqlite":
        with engine.begin() as connection:  # Not every build of SQLite overwrites what it deletes.
            connection.exec_driver_sql("PRAGMA secure_delete=OFF")
            connection.exec_driver_sql("CREATE TABLE gone AS SELECT printf('%.90000c', 'x') || ' zelda'")
            connection.exec_driver_sql("DROP TABLE gone")
        with closing(sqlite3.connect(home.folder("prefect") / "prefect.db")) as prefect:
            prefect.executescript(
                "CREATE TABLE log (id, message); INSERT INTO log VALUES (1, 'Read /zelda/a.log')"
            )
    for folder, name in (
        ("logs", "service.log"),
        ("tmp12345678", "store.db"),
        (".", ".0123abcd-backup.tar.gz"),
    ):
        (home.folder(folder) / name).write_text("no script of zelda")
    (home.folder("cache", "s") / "jobs.parquet").write_text("zelda")
    limits = [RunningLimit(user=user, jobs=1) for user in ("zelda", "bo")]
    cluster = Cluster(limits=limits, priority={"fair_shares": [{"user": "zelda", "factor": 0.5}]})
    (home.folder("sites", "s") / "cluster.json").write_text(cluster.model_dump_json())
    assert "zelda" in packed_text(home)

    assert erasing.erase_user(home, "s", "zelda") == 1
    assert files_with_the_name(home) == []
    assert "zelda" not in packed_text(home)
    with engine.connect() as connection:
        assert "zelda" not in str(
            [connection.execute(select(table)).all() for table in metadata.tables.values()]
        )
    assert stored(home)[["user", "script", "read_bytes"]].to_numpy().tolist() == [["bo", "cd /bo/work", 2]]
    assert home.scheduler_cluster("s").limits == limits[1:]
    assert Tokens(home).grant(f"Bearer {hers}") is None
    assert Tokens(home).grant(f"Bearer {his}").user == "bo"


def test_a_wipe_that_a_reader_holds_up_is_told_and_done_by_the_next_try(home, monkeypatch):
    monkeypatch.setattr(erasing, "_READER_SECONDS", 0)
    ingest(home, table_csv(*ROWS))
    with open_database(home).connect() as reader:
        reader.exec_driver_sql("BEGIN")
        reader.exec_driver_sql("SELECT count(*) FROM jobs").all()
        with pytest.raises(JobcastError, match="still in the free space"):
            erasing.erase_user(home, "s", "zelda")
    assert erasing.erase_user(home, "s", "zelda") == 0
    assert files_with_the_name(home) == []
