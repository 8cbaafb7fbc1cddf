import pytest

from jobcast.errors import JobcastError
from jobcast.ingest.monitors.lustre import job_finder
from support.inputs import T0, job_stats, read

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
