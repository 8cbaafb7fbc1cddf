import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from jobcast.jobs import as_it_stood, is_running, is_waiting, job_table
from jobcast.pipeline.demo import centre as centres
from jobcast.pipeline.demo.centre import PRESENT, generate_centre
from jobcast.pipeline.demo.site import SEED, SITE, demo_centre, write_centre
from jobcast.pipeline.demo.traffic import DAY, Pattern, is_weekday, job_traffic
from jobcast.pipeline.forecast.site import Site
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.store.database import open_database
from jobcast.store.io_series import load_io_series
from support.inputs import stored

BYTES = ["read_bytes", "write_bytes"]


@pytest.fixture(scope="module")
def centre():
    return generate_centre(SEED)


def test_it_has_weeks_of_working_hours_and_ends_with_a_queue(centre):
    sweeps = centre.jobs["submit"][centre.jobs["submit"].diff() > 1]
    hours = sweeps % DAY // 3600
    assert PRESENT - sweeps.min() > 14 * DAY
    assert hours.between(9, 16).sum() > 3 * hours.between(0, 7).sum()
    on_weekdays = sum(map(is_weekday, sweeps))
    assert on_weekdays / 5 > 2 * (len(sweeps) - on_weekdays) / 2
    assert is_waiting(as_it_stood(centre.jobs, PRESENT)).sum() > 10


@pytest.mark.parametrize(
    ("queue", "column", "size"),
    [("cpu", "cpus", "cpus"), ("cpu", "requested_memory_bytes", "memory_bytes"), ("gpu", "gpus", "gpus")],
)
def test_a_partition_fills_up_and_never_overflows(centre, queue, column, size):
    jobs = centre.jobs[centre.jobs["queue"] == queue]
    steps = pd.concat([jobs.groupby("start")[column].sum(), -jobs.groupby("end")[column].sum()])
    peak = steps.groupby(level=0).sum().cumsum().max()
    assert 0.8 <= peak / getattr(centre.cluster.partitions[queue], size) <= 1


def test_each_jobs_traffic_is_within_its_run_and_adds_up_to_its_bytes(centre):
    jobs = centre.jobs.set_index("raw_id").rename_axis("entry")
    own = centre.traffic.groupby("entry")
    assert_frame_equal(own[BYTES].sum().loc[jobs.index], jobs[BYTES], check_exact=True)
    assert (own["minute"].min().loc[jobs.index] == jobs["start"] // 60 * 60).all()
    assert (own["until"].max().loc[jobs.index] == jobs["end"]).all()
    assert (centre.traffic[BYTES] >= 0).all(axis=None)


def test_reads_are_staged_and_writes_come_in_checkpoints():
    job = job_table([{"raw_id": "1", "start": 0, "end": 36_000, "read_bytes": 1e12, "write_bytes": 1e12}])
    traffic = job_traffic(job, np.random.default_rng(0), [Pattern(0.9, 0.9, 1800, 60)])
    assert traffic["read_bytes"][:90].sum() > 0.9e12
    peaks = traffic["write_bytes"] > 5 * traffic["write_bytes"].median()
    assert 10 < (peaks & ~peaks.shift(fill_value=False)).sum() < 40
    assert traffic["write_bytes"][peaks].sum() > 0.85e12


def test_the_files_give_back_the_centre_as_it_stood(home, monkeypatch):
    monkeypatch.setattr(centres, "MONITORED_DAYS", 1)
    centre = generate_centre(SEED, 500)
    assert (centre.jobs["end"] < centre.monitored_since).any()
    reports = ingest_files(home, SITE, write_centre(home, centre)[::-1], generated=True)
    assert [report.format for report in reports] == ["traffic", "lustre", "colmet", "scripts", "sacct"]
    assert not any(report.quarantined for report in reports)
    # It counts as a poll's time, so today's would make a plan wait for a queue that has stood still for years.
    assert home.cluster_path(SITE).stat().st_mtime == PRESENT

    jobs, expected = stored(home, SITE).astype({"script": "str"}), as_it_stood(centre.jobs, PRESENT)
    ended, running = expected["end"].notna(), is_running(expected)
    assert_frame_equal(jobs[ended], expected[ended], rtol=1e-7)
    assert jobs["state"].tolist() == expected["state"].tolist()
    traffic = centre.traffic[centre.traffic["minute"] < PRESENT]
    so_far = traffic.groupby("entry")["write_bytes"].sum()[expected["raw_id"][running]]
    assert len(so_far)
    assert jobs["write_bytes"][running].tolist() == so_far.tolist()

    measured = 60 * load_io_series(open_database(home), SITE)["write_bytes_per_second"].sum()
    assert measured == pytest.approx(
        traffic["write_bytes"][traffic["minute"] >= centre.monitored_since].sum()
    )
    site = Site.load(home, SITE)
    assert site.generated
    assert site.described == centre.cluster


def test_the_demo_has_waste_to_find_in_a_schedule_that_its_cluster_made(centre):
    jobs = demo_centre(len(centre.jobs)).jobs
    changed = ["state", "mem_max_bytes", "mem_max_node_bytes", "mem_avg_bytes"]
    assert_frame_equal(jobs.drop(columns=changed), centre.jobs.drop(columns=changed))
    grown = jobs["mem_max_bytes"].fillna(0) != centre.jobs["mem_max_bytes"].fillna(0)
    assert jobs["user"][grown].nunique() == 1
    assert 0.3 < (jobs["state"][grown] == "out_of_memory").mean() < 0.9
    by_user = jobs.groupby("user")["gpu_busy_share"].median()
    assert by_user.min() < 0.1 < 0.6 < by_user.median()
    watts = jobs["energy_joules"] / (jobs["end"] - jobs["start"]) / jobs["nodes"]
    assert 200 < watts.min() < watts.max() < 2500
