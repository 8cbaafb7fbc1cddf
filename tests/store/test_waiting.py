"""What goes on while an ingest holds the store."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from jobcast.store import revocations, waiting
from jobcast.store.backup import dump_databases
from jobcast.store.database import DatabaseUnavailable, open_database
from jobcast.store.ingests import changing
from jobcast.store.served import save_served
from jobcast.store.tokens import create_token, digest, grants, list_tokens, revoke_token
from support.sites import eventually


def touch(engine):
    with changing(engine, "s"):
        pass


def test_a_token_is_revoked_at_once_and_for_good(any_home, tmp_path):
    touch(engine := open_database(any_home))
    revoked, kept = (digest(create_token(engine, "s", "read")) for _ in range(2))
    with ThreadPoolExecutor(1) as other, changing(engine, "s"):
        other.submit(revoke_token, engine, "s", revoked[:8]).result(60)
        assert list(grants(engine)) == [kept]
        assert len(list_tokens(engine, "s")) == 1
        if engine.dialect.name == "sqlite":
            dump_databases(engine, None, tmp_path)
            with closing(sqlite3.connect(tmp_path / "store.db")) as copy:
                assert copy.execute("SELECT digest FROM tokens").fetchall() == [(kept,)]
        else:
            assert other.submit(create_token, engine, "s", "read").result(60)
    revocations.settle(engine)
    assert revocations.pending(engine) == []
    assert revoked not in grants(engine)


def test_a_writer_that_must_wait_says_so_and_then_goes_on(any_home, monkeypatch, caplog):
    monkeypatch.setattr(waiting, "QUIET_SECONDS", 0)
    touch(engine := open_database(any_home))
    with ThreadPoolExecutor(1) as other:
        with changing(engine, "s"):
            second = other.submit(touch, engine)
            eventually(lambda: waiting.WAITING in caplog.text)
            assert not second.done()
        second.result(60)


def test_a_writer_may_choose_not_to_wait(home):
    touch(engine := open_database(home))
    answer = {"job_id": "1", "runtime": {"model": "last2", "estimate": 1}}
    with changing(engine, "s"), pytest.raises(DatabaseUnavailable, match="locked"):
        save_served(engine, "s", [(answer, 0)], wait_seconds=0)
