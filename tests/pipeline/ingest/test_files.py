import gzip

import pytest

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.ingest import batches
from jobcast.pipeline.ingest.files import Refused, ingest_files
from jobcast.store.database import open_database
from jobcast.store.ingests import list_ingests, quarantined_rows
from jobcast.store.io_series import load_io_series
from jobcast.store.sites import site_names
from support.inputs import EVERY_FORMAT, T0, ingest, sacct, stored, table_csv, write


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_every_format_is_stored(any_home, name):
    report = ingest(any_home, EVERY_FORMAT[name])
    assert (report.format, report.read, report.stored) == (name, 5, 5)
    minutes = load_io_series(open_database(any_home), "s") if name in ("traffic", "prometheus") else []
    assert len(stored(any_home)) + len(minutes[:5]) == 5 - report.unmatched


def test_every_row_is_stored_merged_or_quarantined(any_home):
    rows = [
        {"JobID": 1},
        {"JobID": "1.batch"},
        {"JobID": 1},
        {"JobID": 2, "End": T0},
        {"JobID": "2.batch"},
        {"JobID": 3},
    ]
    first, again = (ingest(any_home, sacct(*rows)) for _ in range(2))
    assert (first.read, first.stored, first.merged, first.quarantined) == (6, 2, 2, 2)
    assert (again.stored, again.merged, again.quarantined) == (0, 4, 2)
    listed = quarantined_rows(open_database(any_home), "s")
    assert [(row["line"], row["reason"]) for row in listed] == [
        (5, "end is before start"),
        (6, "its job is in quarantine: end is before start"),
    ]
    assert listed[0]["text"].startswith("2|run|") and listed[0]["file"].endswith("input")


def test_a_mostly_bad_file_is_refused_whole_even_after_good_batches(any_home, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 2)
    with pytest.raises(
        JobcastError, match=r"3 of 5 rows read as csv are bad.* Line 4: cpus 'x' is not a number"
    ):
        ingest(
            any_home,
            table_csv(*({"job_id": n, "submit": T0, "cpus": cpus} for n, cpus in enumerate("11xxx"))),
        )
    assert site_names(open_database(any_home)) == []


def test_a_header_alone_is_refused(home):
    with pytest.raises(JobcastError, match="has no jobs"):
        ingest(home, "job_id,submit\n")


def test_folders_and_globs(home, tmp_path):
    write(tmp_path / "logs/2023/a[1].txt.gz", gzip.compress(sacct({"JobID": 1}).encode()))
    write(tmp_path / "logs/b.txt", sacct({"JobID": 2}))
    write(tmp_path / "logs/README", "Our logs.\n")
    write(tmp_path / "logs/.partial", sacct({"JobID": 3}))
    assert [report.stored for report in ingest_files(home, "s", [tmp_path / "logs/**/*.gz"])] == [1]
    reports = ingest_files(home, "s", [tmp_path / "logs"])
    assert [(report.stored, bool(report.refused)) for report in reports] == [
        (0, False),
        (0, True),
        (1, False),
    ]
    with pytest.raises(Refused, match="README") as raised:
        ingest_files(home, "s", [tmp_path / "logs/README", tmp_path / "logs/.partial"])
    assert raised.value.reports[1].stored == 1
    with pytest.raises(JobcastError, match="no such file"):
        ingest_files(home, "s", [tmp_path / "logs/b.txt", tmp_path / "*.none"])
    assert len(list_ingests(open_database(home), "s")) == 4


def test_the_sites_settings_apply_and_flags_win(home):
    settings = (
        '[sites.s]\ntimezone = "Asia/Tokyo"\n[sites.s.ingest.mapping]\njob_id = "Nr"\nsubmit = "When"\n'
    )
    (home.path / "jobcast.toml").write_text(settings)
    ingest(Home(), "Nr,When,Who\n1,2023-11-15 07:13:20,ann\n", mapping={"user": "Who"})
    ingest(Home(), "Nr,When\n2,2023-11-14 22:13:20\n", timezone="UTC")
    ingest(Home(), sacct({"JobID": 3}))
    assert stored(home)["submit"].tolist() == [T0] * 3 and stored(home)["user"][0] == "ann"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"timezone": "Mars"}, "not a time zone"),
        ({"format": "xml"}, "no format 'xml'"),
        ({"decimal": "x"}, "decimal"),
    ],
)
def test_a_wrong_option_is_named(home, options, cause):
    with pytest.raises(JobcastError, match=cause):
        ingest(home, EVERY_FORMAT["csv"], **options)
