"""What `jobcast run` does before it starts a server, and how it sums up."""

import gzip

import pytest

from jobcast.cli.ingest_reports import sum_up_reports
from jobcast.cli.train import print_training
from jobcast.flows import run
from jobcast.pipeline.ingest import trial
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.pipeline.training.train import TrainingResult
from jobcast.progress import listening
from jobcast.store.database import open_database
from jobcast.store.sites import site_names
from support.command import jobcast_here

HEADER = "job_id,submit,user\n"


def rows(first, count, submit="2024-05-01T10:00:00Z"):
    return "".join(f"{number},{submit},ada\n" for number in range(first, first + count))


@pytest.fixture(autouse=True)
def _no_server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "prefect_runtime", lambda home: pytest.fail("A server was about to be started."))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"Nothing about jobs.\n", "no known format"),
        (HEADER.encode(), "has no jobs"),
        ((HEADER + rows(0, 2) + rows(2, 5, "soon")).encode(), "5 of 7 rows"),
        (gzip.compress((HEADER + rows(0, 9_000)).encode())[:-900], "bad.csv"),
    ],
    ids=["empty", "prose", "only a header", "mostly bad", "cut short"],
)
def test_an_unreadable_file_is_refused_before_any_server_and_nothing_is_stored(
    home, tmp_path, content, cause
):
    (tmp_path / "good.csv").write_text(HEADER + rows(0, 3))
    (tmp_path / "bad.csv").write_bytes(content)
    said = jobcast_here("run", "good.csv", "bad.csv", "--site", "s", home=home, ok=False).stderr
    assert said.startswith("jobcast: bad.csv")
    assert cause in said
    assert site_names(open_database(home)) == []


@pytest.mark.parametrize(
    ("flag", "value"), [("--target", "runtme"), ("--timezone", "Mars"), ("--format", "xls")]
)
def test_a_mistaken_option_is_refused_before_any_server(home, tmp_path, flag, value):
    (tmp_path / "good.csv").write_text(HEADER + rows(0, 3))
    assert value in jobcast_here("run", "good.csv", "--site", "s", flag, value, home=home, ok=False).stderr


def test_a_file_that_is_not_tried_to_its_end_is_not_refused_for_its_beginning(home, tmp_path, monkeypatch):
    monkeypatch.setattr(trial._Trial, "_rows_left", 0)
    (tmp_path / "a.csv").write_text(HEADER + rows(0, 2) + rows(2, 5, "soon"))
    assert trial.try_files(home, "s", ["a.csv"]) is None


def test_a_folder_is_one_stage_and_one_line(home, tmp_path, capsys):
    (folder := tmp_path / "logs").mkdir()
    for day in range(3):
        (folder / f"{day}.csv").write_text(HEADER + rows(10 * day, 10))
    (folder / "README").write_text("Nothing about jobs.\n")
    (tmp_path / "logs2.csv").write_text(HEADER + rows(100, 1))
    paths, stages = ["./logs/", "logs2.csv"], set()
    trial.try_files(home, "s", paths)
    with listening(lambda stage, *_: stages.add(stage)):
        sum_up_reports(ingest_files(home, "s", paths), "s", paths)
    assert stages == {"Reading 4 files of logs", "Reading logs2.csv"}
    assert capsys.readouterr().out.splitlines() == [
        "logs: 3 files (csv): 30 read, 30 stored, 0 merged, 0 quarantined; "
        "1 skipped for lack of job data, such as README",
        "Ingest 4: logs2.csv (csv): 1 read, 1 stored, 0 merged, 0 quarantined",
    ]


def test_the_targets_that_a_log_cannot_support_share_one_line(capsys):
    left_out = {"cpu": "needs cpu_seconds", "gpu": "needs gpu_busy_share", "wait": "needs real waits"}
    print_training(TrainingResult("s", 100, [], left_out), reasons=False)
    (line,) = capsys.readouterr().out.splitlines()
    assert "cannot support cpu, gpu, wait." in line
