import gzip
import json
import os
import sys
import time

import pytest

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.ingest import resuming
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.pipeline.ingest.sources import OVERLAP_SECONDS, ingest_sources, take_lustre_dump
from support.inputs import T0, job_stats, pbs, sacct, stored, write


def with_source(home, **source):
    lines = "".join(f"{key} = {json.dumps(value, default=str)}\n" for key, value in source.items())
    (home.path / "jobcast.toml").open("a").write(f"[[sites.s.ingest.sources]]\n{lines}")
    return Home()


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def counts(home):
    return [(report.read, report.stored, report.quarantined) for report in ingest_sources(home, "s")]


def test_a_growing_log_is_read_once_through_a_half_written_line_and_rotation(any_home, tmp_path):
    log = write(tmp_path / "acct", pbs("E", "1") + pbs("E", "2")[:-25])
    home = with_source(any_home, path=log)
    assert counts(home) == [(1, 1, 0)]
    assert counts(home) == []
    append(log, pbs("E", "2")[-25:])
    assert counts(home) == [(1, 1, 0)]
    append(log, "garbage\n")
    assert counts(home) == [(1, 0, 1)]

    write(tmp_path / "acct.1.gz", gzip.compress((log.read_text() + pbs("E", "3")).encode()))
    log.write_text("")
    assert counts(home) == [(1, 1, 0)]
    append(log, pbs("E", "4"))
    assert counts(home) == [(1, 1, 0)]
    assert stored(home)[["job_id", "end"]].to_numpy().tolist() == [[str(n), T0 + 70] for n in (1, 2, 3, 4)]


def test_a_renamed_log_is_known_and_a_rewritten_one_is_read_again(home, tmp_path):
    log = write(tmp_path / "logs/a", sacct({"JobID": 1, "State": "RUNNING"}, {"JobID": 2}, {"JobID": 3}))
    home = with_source(home, path=tmp_path / "logs")
    counts(home)
    log = log.rename(tmp_path / "logs/b")
    assert counts(home) == [(1, 0, 0)]
    log.write_text(sacct({"JobID": 1}, {"JobID": 2}, {"JobID": 3}))
    assert counts(home) == [(3, 0, 0)] and set(stored(home)["state"]) == {"completed"}
    assert [report.read for report in ingest_sources(home, "s", again=True)] == [3]


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_long_log_is_read_again_after_an_edit_between_its_samples(home, tmp_path, monkeypatch, is_replaced):
    for name in ("LONG_BYTES", "_END_BYTES", "_SAMPLE_BYTES", "_SAMPLES"):
        monkeypatch.setattr(resuming, name, 2)
    log = write(tmp_path / "acct", pbs("E", "1", user="ann") + pbs("E", "2", user="bob"))
    home = with_source(home, path=log)
    counts(home)
    with monkeypatch.context() as growing:
        growing.delattr(resuming, "_checksum_of")
        append(log, pbs("E", "3"))
        assert counts(home) == [(1, 1, 0)]
    os.utime(log, (time.time() - 60,) * 2)
    assert counts(home) == []

    edited = log.read_text().replace("2;user=bob", "9;user=bob")
    if is_replaced:
        write(tmp_path / "draft", edited + pbs("E", "4")).replace(log)
    else:
        log.write_text(edited)
    counts(home)
    assert "9" in set(stored(home)["job_id"])


def test_steps_written_after_their_job_was_read_still_join_it(home, tmp_path):
    header, job, step = sacct({}, {"JobID": "7.0", "MaxRSS": "1K"}).splitlines(keepends=True)
    log = write(tmp_path / "sacct.txt", header + job)
    home = with_source(home, path=log)
    counts(home)
    append(log, step)
    assert counts(home) == [(2, 0, 0)] and stored(home)["mem_max_bytes"][0] == 1024


def test_half_a_quoted_row_waits_and_an_old_unended_line_is_taken(home, tmp_path):
    log = write(tmp_path / "jobs.csv", 'job_id,submit,script\n1,5,a\n2,5,"one\n')
    home = with_source(home, path=log)
    assert counts(home) == [(1, 1, 0)]
    append(log, 'two"\n3,5,c')
    assert counts(home) == [(1, 1, 0)]
    os.utime(log, (T0, T0))
    assert counts(home) == [(1, 1, 0)] and stored(home)["script"].tolist() == ["a", "one\ntwo", "c"]


def test_a_log_of_lustre_dumps_that_is_cut_mid_dump_counts_nothing_twice(home, tmp_path):
    dumps = "".join(
        job_stats(("OST0000", [(8, 1, 1), (7, total, 0)]), at=T0 + total) for total in (10, 20, 30)
    )
    log = write(tmp_path / "dumps", dumps[: len(dumps) // 2])
    home = with_source(home, path=log)
    ingest_files(home, "s", [write(tmp_path / "jobs", sacct({}))])
    counts(home)
    log.write_text(dumps)
    counts(home)
    assert stored(home)["read_bytes"][0] == 30


@pytest.mark.parametrize(("bad_ids", "is_stored"), [(["9_[0-999]"], True), (range(100, 130), False)])
def test_one_bad_array_does_not_stop_a_source(home, tmp_path, bad_ids, is_stored):
    in_2101 = {"State": "PENDING", "Start": "None", "End": "None", "Eligible": 4_140_000_000}
    export = write(tmp_path / "sacct", sacct({"JobID": 1}, *({"JobID": job} | in_2101 for job in bad_ids)))
    home = with_source(home, command=["cat", export])
    if is_stored:
        assert counts(home) == [(1001, 1, 1000)]
    else:
        with pytest.raises(JobcastError, match="30 of 31 rows"):
            counts(home)


def test_only_new_scripts_are_read(home, tmp_path):
    write(tmp_path / "scripts/1.sh", "a")
    home = with_source(home, path=tmp_path / "scripts")
    assert counts(home) == [(1, 1, 0)]
    write(tmp_path / "scripts/2.sh", "b")
    assert counts(home) == [(1, 1, 0)] and counts(home) == []


def test_a_command_is_told_where_to_resume_and_a_failure_stops_no_other_source(home, tmp_path):
    program = "import sys; print('job_id,submit,name'); print(f'{sys.argv[1]},5,{sys.argv[2]}')"
    with_source(home, command=[sys.executable, "-c", "import sys; sys.exit('no database')"])
    home = with_source(home, command=[sys.executable, "-c", program, "{since_epoch}", "$HOME {since}"])
    began = int(time.time())
    for _ in range(2):
        with pytest.raises(JobcastError, match=r"failed with status 1\. no database"):
            ingest_sources(home, "s")
    first, second = stored(home).itertuples()
    assert int(first.job_id) < began - 86400 and 0 <= int(second.job_id) + OVERLAP_SECONDS - began < 60
    assert second.name == f"$HOME {time.strftime('%Y-%m-%dT%H:%M:%S', time.localtime(int(second.job_id)))}"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (
            {"command": [sys.executable, "-c", "import time; time.sleep(30)"], "timeout_seconds": 0.2},
            "did not finish",
        ),
        ({"command": "no-such-program --all"}, "cannot be run"),
        ({"path": "missing/*.log"}, "no such file"),
    ],
)
def test_a_source_that_cannot_be_read_says_why(home, source, cause):
    with pytest.raises(JobcastError, match=cause):
        ingest_sources(with_source(home, **source), "s")


def test_a_dump_carries_the_time_at_which_it_was_taken(home, tmp_path):
    served = write(tmp_path / "served", job_stats(("OST0000", [(7, 1, 2)])))
    path = take_lustre_dump(tmp_path / "dumps", ["cat", str(served)])
    assert list(path.parent.iterdir()) == [path]
    assert float(gzip.decompress(path.read_bytes()).split()[2]) == pytest.approx(time.time(), abs=60)
    (report,) = ingest_files(home, "s", [path.parent])
    assert report.read == 1 and not any("inferred" in note for note in report.notes)
