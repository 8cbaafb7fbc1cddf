import json

import numpy as np
import pandas as pd
import pytest

from jobcast.errors import JobcastError
from jobcast.pipeline.simulate.compare import compare_schedules
from jobcast.pipeline.simulate.reshaping import in_pieces
from jobcast.pipeline.simulate.what_ifs import Resize, TimeLimit, parse_what_ifs
from jobcast.settings.forecast import Cluster
from jobcast.settings.training import TrainingSettings
from jobcast.simulation.engine import simulate
from jobcast.simulation.workload import POLICIES
from support.command import jobcast_here
from support.logs import POOL, scheduled, submitted, workload_of
from support.queues import DAY, HOUR, finished, site_of
from support.sites import store

TWO = {
    "partitions": {
        "cpu": {"cpus": 30, "memory_bytes": 300, "queues": ["debug"]},
        "gpu": {"cpus": 10, "gpu_types": {"a100": 3, "t4": 1}},
    }
}


def tried(jobs, cluster=None, **flags):
    site = site_of(jobs, cluster)
    return compare_schedules(site, ["easy"], ["request"], TrainingSettings(), parse_what_ifs(**flags), runs=2)


def hours(schedule):
    return (schedule.jobs["wait_seconds"] / HOUR).tolist()


@pytest.mark.parametrize(
    ("text", "cpus", "label"),
    [
        ("80", [60, 20], "80 CPUs (+40)"),
        ("-10%", [27, 9], "36 CPUs (-4)"),
        ("2", [1, 1], "2 CPUs (-38)"),
        (" gpu = +5 ", [30, 15], "15 CPUs in gpu (+5)"),
        ("cpu=+50 %", [45, 10], "45 CPUs in cpu (+15)"),
    ],
)
def test_cpus_change_with_their_memory(text, cpus, label):
    cluster, found = Resize.parse("cpus", text).applied(Cluster.model_validate(TWO))
    assert [each.cpus for each in cluster.partitions.values()] == cpus
    assert cluster.partitions["cpu"].memory_bytes == pytest.approx(10 * cpus[0])
    assert found == label


def test_gpus_keep_their_mix_of_types():
    cluster, _ = Resize.parse("gpus", "8").applied(Cluster.model_validate(TWO))
    assert cluster.partitions["gpu"].gpu_types == {"a100": 6, "t4": 2}
    assert cluster.partitions["cpu"].gpus is None


@pytest.mark.parametrize("text", ["36h", "1.5 days", "2160", "2160min", "1-12", "36:00:00", "gpu=1-12:00:00"])
def test_a_time_limit_as_people_write_it(text):
    assert TimeLimit.parse(text).seconds == 36 * HOUR


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        *(
            ({"cpus": [text]}, "not a number of CPUs")
            for text in ("many", "", "1.5", "50%", "9" * 30, "gpu=")
        ),
        ({"cpus": ["-100%"]}, "0 CPUs, where it has 40"),
        ({"cpus": ["gpu=-11"]}, "-1 CPUs, where it has 10"),
        ({"cpus": ["big=8"]}, "no partition 'big'. Choose from: cpu, gpu"),
        ({"cpus": ["debug=8"]}, "shares its nodes with the partition cpu"),
        ({"gpus": ["cpu=+1"]}, "cpu has no GPUs"),
        *(
            ({"time_limits": [text]}, "not a time")
            for text in ("0", "soon", "", "-1h", "UNLIMITED", "9" * 400)
        ),
        ({"time_limits": ["big=1h"]}, "no partition 'big'"),
        *(({"user_caps": [text]}, "not a cap") for text in ("8", "jobs=0", "racks=2", "jobs=-1")),
        ({"together": True}, "needs what-ifs"),
    ],
)
def test_a_bad_value_names_its_cause(flags, cause):
    with pytest.raises(JobcastError, match=cause):
        tried([finished("1", DAY, queue="cpu")], TWO, **flags)


def test_a_job_that_no_longer_fits_runs_narrower_and_longer():
    found = tried([finished("1", DAY, cpus=4), finished("2", DAY, cpus=1)], cpus=["2", "5"])
    assert [hours(each) for each in found.schedules + found.what_ifs] == [[0, 1], [0, 2], [0, 0]]
    assert [each.gain.mean_wait_seconds.change.mean for each in found.what_ifs] == [1, -1]
    assert "1 of 2 jobs no longer fit" in found.notes[0]


def test_gpus_are_counted_on_both_sides_when_only_the_log_knows_them():
    jobs = [finished(str(n), DAY, gpus=1) for n in range(2)]
    found = tried(jobs, gpus=["-1"])
    assert (hours(found.schedules[0]), hours(found.what_ifs[0])) == ([0, 0], [0, 1])
    assert found.what_ifs[0].what_if == "1 GPU (-1)"


def test_a_job_over_the_time_limit_restarts_at_the_back_of_the_queue():
    jobs = [finished("1", DAY, hours=5, cpus=4), finished("2", DAY - HOUR, cpus=4)]
    jobs.append(finished("3", DAY - 2.5 * HOUR, cpus=4))
    found = tried(jobs, time_limits=["2h"])
    assert hours(found.schedules[0]) == [0, 4, 3.5]
    assert hours(found.what_ifs[0]) == [2, 1, 2.5]
    assert "1 of 3 jobs ask for more or for no limit, and get this one. 1 of them need more" in found.notes[0]


def test_a_time_limit_holds_only_in_its_queue_and_a_longer_one_lets_jobs_in():
    jobs = [finished("1", DAY, hours=3, queue="cpu"), finished("2", DAY, hours=3, queue="gpu")]
    assert "1 of 2 jobs ask for more" in tried(jobs, TWO, time_limits=["gpu=1h"]).notes[0]
    found = tried(jobs[:1], {"partitions": {"cpu": {"cpus": 4, "max_seconds": HOUR}}}, time_limits=["4h"])
    assert [each.figures["never_started"] for each in found.schedules + found.what_ifs] == [1, 0]


@pytest.mark.parametrize("seed", range(5))
def test_pieces_keep_all_the_work_and_run_in_turn(seed):
    jobs, limit = submitted(300, seed=seed), 1000.0 * (seed + 1)
    workload = workload_of(jobs)
    pieces, last_rows, before = in_pieces(workload, np.full(300, limit), jobs["submit"].to_numpy())
    runtimes, starts = pieces.jobs["runtime"], simulate(pieces, POLICIES["easy"])
    assert pieces.jobs["cpus"] @ runtimes == workload.jobs["cpus"] @ workload.jobs["runtime"]
    assert pieces.jobs["request"].max() == limit
    assert runtimes.max() <= 1.05 * limit
    np.testing.assert_array_equal(before + runtimes[last_rows], workload.jobs["runtime"])
    assert (starts[last_rows] >= starts[:300] + before).all()


def test_too_many_restarts_are_refused():
    with pytest.raises(JobcastError, match="Try a longer limit"):
        tried([finished(str(n), DAY, hours=1000) for n in range(40)], time_limits=["1min"])


def test_a_cap_replaces_the_general_one_and_drops_no_job():
    jobs = [finished(str(n), DAY, user="ada", cpus=cpus) for n, cpus in enumerate([1, 1, 2])]
    cluster = {"partitions": {"main": {"cpus": 4}}, "limits": [{"jobs": 1}]}
    assert hours(tried(jobs, cluster, user_caps=["jobs=2"]).what_ifs[0]) == [0, 0, 1]
    found = tried(jobs, user_caps=["cpus=1"])
    assert hours(found.what_ifs[0]) == [0, 1, 2]
    assert "1 of 3 jobs are over the cap" in found.notes[0]


def test_a_cap_that_lifts_a_fitted_one_says_so():
    site = site_of(scheduled(submitted(1_500, load=0.4), POOL | {"limits": [{"jobs": 3}]}), POOL)
    what_ifs = parse_what_ifs(user_caps=["jobs=20"])
    found = compare_schedules(site, ["easy"], ["request"], TrainingSettings(), what_ifs, fit=True, runs=1)
    assert found.what_ifs[0].gain.mean_wait_seconds.change.mean < 0
    assert "replaces the fitted cap of 3 jobs per user" in found.notes[0]


def test_changes_together_are_one_what_if():
    jobs = [finished(str(n), DAY, queue="gpu", cpus=10) for n in range(2)]
    (moved,) = tried(jobs, TWO, cpus=["cpu=-10", "gpu=+10"], together=True).what_ifs
    assert moved.what_if == "20 CPUs in cpu (-10), 20 CPUs in gpu (+10)"
    assert hours(moved) == [0, 0]


def test_the_command_fits_unless_a_run_is_named_and_hides_waits_that_are_far_off(home, tmp_path):
    store(home, "s", scheduled(submitted(1_500, load=0.4), POOL | {"limits": [{"jobs": 3}]}))
    command, out = ("simulate", "--site", "s", "--cpus", "+10%", "--runs", "2"), tmp_path / "waits.csv"
    fitted, plain = (
        json.loads(jobcast_here(*command, "--json", *more).stdout) for more in ((), ("--out", out))
    )
    assert (fitted["cluster"], fitted["nearness"]["verdict"]) == ("fitted", "near")
    assert fitted["fitted"]["user_caps"]["jobs"] == 3
    assert (plain["cluster"], plain["nearness"]["verdict"]) == ("described", "far")
    assert plain["what_ifs"][0]["gain"]["mean_wait_seconds"]["change"]["high"] < 0
    assert pd.read_csv(out)["what_if"].isna().sum() == 1_500
    near, far = (jobcast_here(*command, flag).stdout for flag in ("--fit", "--no-fit"))
    assert near.startswith("The simulation is near the log")
    assert "Utilisation" in near
    assert far.startswith("The simulation is far from the log")
    assert "Utilisation" not in far
    assert "Widest 5 %" in far
    assert "Utilisation" in jobcast_here(*command, "--no-fit", "--absolute").stdout
