import importlib
import pkgutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select, text, update

import jobcast.store.schema
from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.jobs import ADDED_COLUMNS
from jobcast.store import pages
from jobcast.store.database import close_databases, open_database
from jobcast.store.erasing import erase_user
from jobcast.store.frames import pack, unpack
from jobcast.store.ingests import quarantined_rows
from jobcast.store.jobs import unmatched_ids
from jobcast.store.schema.base import metadata
from jobcast.store.schema.jobs import job_pages
from jobcast.store.sites import remove_site, site_info, site_names
from jobcast.store.wiping import wipe_if_asked
from support.inputs import EVERY_FORMAT, T0, ingest, job_stats, stored, table_csv


def test_the_migrations_make_the_tables_that_the_code_describes(any_home):
    for module in pkgutil.iter_modules(jobcast.store.schema.__path__, "jobcast.store.schema."):
        importlib.import_module(module.name)
    with open_database(any_home).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("mysql://a/b", "Write database_url like"),
        ("postgresql://ann:madeUp@/x?host={folder}", "Cannot open the database"),
    ],
)
def test_a_wrong_database_url_is_explained_without_its_password(home, url, cause):
    (home.path / "jobcast.toml").write_text(f'database_url = "{url.format(folder=home.path)}"')
    with pytest.raises(JobcastError, match=cause) as raised:
        open_database(Home())
    assert "madeUp" not in str(raised.value)


def test_a_database_from_a_newer_version_is_left_alone(home):
    with open_database(home).begin() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    close_databases()
    with pytest.raises(JobcastError, match="newer jobcast"):
        open_database(home)


def test_ingests_at_once_wait_their_turn(any_home):
    open_database(any_home)
    with ThreadPoolExecutor(3) as pool:
        reports = list(pool.map(lambda n: ingest(any_home, EVERY_FORMAT["csv"], f"file{n}"), range(3)))
    assert sorted(report.stored for report in reports) == [0, 0, 5] and len(stored(any_home)) == 5


def test_users_text_stays_text(any_home):
    names = ["'); DROP TABLE jobs; --", "\\N", "\\.", 'a"b,c\nd', "%s ? :x", "模拟 🚀", "nul\0"]
    ingest(
        any_home,
        table_csv(
            *(
                {"job_id": name, "submit": T0 + n, "name": name, "script": name}
                for n, name in enumerate(names)
            )
        ),
    )
    expected = [name.replace("\0", "\N{REPLACEMENT CHARACTER}") for name in names]
    assert all(stored(any_home)[column].tolist() == expected for column in ("job_id", "name", "script"))


def test_removing_a_site_leaves_none_of_its_rows(any_home, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_JOBS", 2)
    for name in ("csv", "squeue-json", "lustre", "scripts"):
        ingest(any_home, EVERY_FORMAT[name])
    engine = open_database(any_home)
    with pytest.raises(JobcastError, match="Known sites: s"):
        site_info(engine, "other")
    remove_site(engine, "s")
    with engine.connect() as connection:
        counts = {name: select(func.count()).select_from(table) for name, table in metadata.tables.items()}
        assert [name for name, count in counts.items() if connection.scalar(count)] == ["removed_sites"]
    assert site_names(engine) == []


def test_erasing_a_user_leaves_nothing_of_them_and_all_of_the_others(any_home, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_JOBS", 2)
    users = ["zelda", "zeldas", "zelda", "zelda", "zeldas"]
    rows = [
        {"job_id": n, "submit": T0, "user": user, "script": f"cd /{user}/work", "cpus": 2 - n}
        for n, user in enumerate(users)
    ]
    ingest(any_home, table_csv(*rows))
    ingest(any_home, job_stats(("OST0000", [(0, 1, 1), (1, 2, 2)]), at=T0))
    engine = open_database(any_home)
    assert erase_user(engine, "s", "zelda") == 2
    assert stored(any_home)[["user", "script", "read_bytes"]].to_numpy().tolist() == [
        ["zeldas", "cd /zeldas/work", 2]
    ]
    assert [row["line"] for row in quarantined_rows(engine, "s")] == [6] and unmatched_ids(engine, "s") == {}
    assert wipe_if_asked(engine) is None
    assert b"/zelda/" not in b"".join(path.read_bytes() for path in any_home.path.glob("jobcast.db*"))


def test_a_page_written_before_a_column_was_added_still_loads(home, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_JOBS", 2)
    ingest(home, EVERY_FORMAT["csv"])
    expected = stored(home, sources=True)
    with open_database(home).begin() as connection:
        blob = connection.execute(select(job_pages.c.jobs).where(job_pages.c.page == 0)).scalar_one()
        old = unpack(blob).drop_columns([*ADDED_COLUMNS, "mem_max_node_bytes_source"])
        connection.execute(update(job_pages).where(job_pages.c.page == 0).values(jobs=pack(old)))
    assert stored(home, sources=True).equals(expected)
