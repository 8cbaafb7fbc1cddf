"""The readers of Lustre, Colmet and Darshan. tests/store joins what they read to jobs."""

import io
import sys

import h5py
import pytest

from jobcast.errors import InputError, JobcastError
from jobcast.ingest.monitors import colmet as colmet_module
from jobcast.ingest.monitors.darshan_logs import total_bytes
from jobcast.ingest.monitors.lustre import job_finder
from support.inputs import MIB, T0, colmet, job_stats, read

VERSIONS = {
    "2.10": """job_stats:
- job_id:          0123
  snapshot_time:   1700000000
  read_bytes:      { samples:  1, unit: bytes, min:16777216, max:16777216, sum:16777216 }
  write_bytes:     { samples:  2, unit: bytes, min:       1, max:       4, sum:       5 }
  getattr:         { samples:  0, unit:  reqs }
""",
    "2.15.0": """obdfilter.fs-OST0000.job_stats=
job_stats:
- job_id:          0123
snapshot_time             : 5012.100000000 secs.nsecs
start_time                : 5000.000000000 secs.nsecs
elapsed_time              : 12.100000000 secs.nsecs
  read_bytes:      { samples: 1, unit: bytes, min: 1, max: 1, sum: 16777216, sumsq: 9 }
  write_bytes:     { samples: 2, unit: bytes, min: 1, max: 4, sum: 5, sumsq: 17 }
  read:            { samples: 1, unit: usecs, min: 1, max: 1, sum: 999, sumsq: 9 }
""",
    "2.16": """mdt.fs-MDT0000.job_stats=job_stats:
obdfilter.fs-OST0000.job_stats=
job_stats:
- job_id:          "0\\x3123"
  snapshot_time:   1700000000.5 secs.nsecs
  read_bytes:      { samples: 1, unit: bytes, min: 1, max: 1, sum: 16777216, sumsq: 9, hist: { 16M: 1 } }
  write_bytes:     { samples: 2, unit: bytes, min: 1, max: 4, sum: 5, sumsq: 17, hist: {  } }
obdfilter.fs-OST0000.brw_stats=
snapshot_time:         1700000009.0 secs.nsecs
""",
}


@pytest.mark.parametrize("version", VERSIONS)
def test_every_version_of_job_stats(version):
    result = read(VERSIONS[version], name="dump.1700000060.txt")
    (row,) = result.rows.itertuples()
    assert (row.monitor_id, row.read_bytes, row.write_bytes, row.taken_at) == ("0123", 16777216, 5, T0 + 60)
    assert T0 <= row.moment <= T0 + 60 and not result.faults


def test_ids_that_are_no_jobs_stay_apart():
    ids = ["kworker/86:1.0", "", "cp.1000", "1234.1000", "123_4"]
    result = read(job_stats(("OST0000", [(entry, 1, 2) for entry in ids])))
    assert result.rows["monitor_id"].tolist() == [f"lustre:{entry}" for entry in ids] and not result.faults


@pytest.mark.parametrize(
    ("pattern", "entry", "job"),
    [
        ("%j", "77.pbs.example", "77"),
        ("%j", "77[3].pbs", "77[3]"),
        ("%j", "f2ARxLQf", "ƒ2ARxLQf"),
        ("%j.%u", "77.1000", "77"),
        ("%j.%u", "cp.1000", None),
        ("SLURM_JOB%j:%u:%H", "SLURM_JOB10:0:node-1", "10"),
        ("%e.%j.%u.%H", "a-long-programs-name.123456.100", "123456"),
        (r"j(?P<job>\d+)x", "j5x", "5"),
    ],
)
def test_the_id_pattern(pattern, entry, job):
    assert job_finder(pattern)(entry) == job


def test_a_pattern_with_no_job_is_an_error():
    with pytest.raises(JobcastError, match="needs %j"):
        job_finder("%e.%u")


def test_a_cut_entry_is_a_fault():
    assert read(job_stats(("OST0000", [(1, 1, 2), (2, 3, 45)]))[:-16]).faults.keys() == {7}


RANKS = [("n1", 0, 0, 0, 0, 0), ("n1", 10, 40, 100, 5, 6), ("n1", 20, 80, 200, 7, 8)]


@pytest.mark.parametrize("old_layout", [False, True])
@pytest.mark.parametrize(("memory", "processes"), [("ranks", 4), ("threads", 1)])
def test_colmet_usage(old_layout, memory, processes):
    (row,) = read(colmet({7: RANKS}, old_layout=old_layout), colmet_memory=memory).rows.itertuples()
    assert (row.monitor_id, row.cpu_seconds, row.read_bytes, row.write_bytes) == ("7", 80, 7, 8)
    assert (row.mem_avg_bytes, row.mem_max_bytes) == (200 * MIB * processes, 300 * MIB * processes)


def test_a_restart_of_colmets_daemon_is_not_counted_twice():
    (row,) = read(colmet({7: [*RANKS, ("n1", 25, 0, 0, 0, 0), ("n1", 30, 60, 200, 3, 3)]})).rows.itertuples()
    assert (row.cpu_seconds, row.read_bytes) == (80, 7)


def test_colmet_read_in_slices_finds_the_same_extremes(monkeypatch):
    nodes = [("n1", 10 * n, [7], 100 + n, 200 + 2 * n, 9) for n in range(3)]
    columns = ["cpu_seconds", "mem_max_bytes", "read_bytes", "read_base"]
    whole = read(colmet({7: RANKS}, nodes))
    monkeypatch.setattr(colmet_module, "_SLICE_BYTES", 1)
    monkeypatch.setattr(colmet_module, "_SAMPLES_AT_ONCE", 1)
    sliced = read(colmet({7: RANKS}, nodes))
    assert sliced.rows.groupby("source")[columns].max().equals(whole.rows.groupby("source")[columns].max())
    assert sliced.batches[-1].io.equals(whole.batches[-1].io)


def test_colmets_sums_of_squares_are_not_taken_for_bytes():
    result = read(colmet({7: RANKS}, [("n1", 0, [7], 0, 0, 0), ("n1", 20, [7], 5 * MIB**2, 0, 5)]))
    assert set(result.rows["source"]) == {"colmet"} and "sums of squares" in result.notes[0]


def test_hdf5_that_is_not_colmets_says_what_it_lacks():
    with pytest.raises(InputError, match="no Colmet table"):
        read(colmet({}))


@pytest.mark.parametrize(
    ("counts", "total"),
    [
        ({"POSIX": [40], "MPI-IO": [8000], "STDIO": [5]}, 8005),
        ({"POSIX": [4_300_000_000_000], "MPI-IO": [9_000_000_000_000, -7]}, 4_300_000_000_000),
        ({"STDIO": [5]}, 5),
        ({}, None),
    ],
)
def test_darshan_totals(counts, total):
    assert total_bytes(counts) == total


DARSHAN_HEADER = b"3.21\0\0\0\0" + (6567223).to_bytes(8, "little")


def test_a_damaged_darshan_log_is_refused():
    pytest.importorskip("darshan")
    with pytest.raises(InputError, match="cut short or damaged"):
        read(DARSHAN_HEADER + b"\x01" * 400)


def test_darshan_without_the_extra_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "darshan", None)
    with pytest.raises(InputError, match=r"jobcast\[darshan\]"):
        read(DARSHAN_HEADER)


def test_a_named_type_in_hdf5_is_not_taken_for_a_table():
    content = io.BytesIO(colmet({7: RANKS}))
    with h5py.File(content, "a") as file:
        file["job_7/kind"] = file["job_7/taskstats_default"].dtype
    assert len(read(content.getvalue()).rows) == 1
