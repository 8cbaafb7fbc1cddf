import shlex
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.burst_text import advice
from jobcast.forecast import Band
from jobcast.forecasting.bursts import bursts, level_if_over, likely_windows
from jobcast.forecasting.calibration import calibrate
from jobcast.forecasting.causes import shares_of
from jobcast.forecasting.holds import in_ranges, slurm_command
from support.queues import (
    HOUR,
    NOW,
    band,
    bursts_of,
    example_forecast,
    finished,
    futures_of,
    running,
    site_of,
    waiting,
)

GB = 1e9
WIDE = {"partitions": {"main": {"cpus": 100}}}


def only_burst(jobs, rates, threshold=2 * GB, cluster=WIDE):
    """`rates` are in GB a second, by user."""
    written = {job["job_id"]: rates.get(job.get("user"), 0) * GB * job["requested_seconds"] for job in jobs}
    (burst,) = bursts_of(
        *futures_of(site_of(jobs, cluster, futures=20, horizon_hours=12), written), threshold
    )
    return burst


def told(burst):
    return advice(burst, example_forecast())


def sweep(user, count, first=100, **columns):
    return [waiting(str(first + n), user=user, name=f"scan{n}", **columns) for n in range(count)]


def array(array_id, count, user):
    return [waiting(f"{array_id}_{n}", user=user, array_id=array_id, array_index=n) for n in range(count)]


def test_a_users_many_small_jobs_come_before_the_largest_job():
    burst = only_burst([waiting("1", user="bob"), *sweep("ada", 20)], {"ada": 0.15, "bob": 1})
    assert (burst.start, burst.end) == (NOW, NOW + HOUR)
    assert burst.peak_bytes_per_second == pytest.approx(4 * GB)
    assert [(each.user, each.waiting_jobs) for each in burst.users] == [("ada", 20), ("bob", 1)]
    assert [each.share for each in burst.users] == pytest.approx([0.75, 0.25])
    (named,) = burst.sweeps
    assert (named.name, named.first_job_id, named.last_job_id, named.jobs) == ("scan0", "100", "119", 20)
    assert (burst.causes[0].job_id, burst.causes[0].share) == ("1", pytest.approx(0.25))
    assert burst.hold.job_ids == [str(100 + n) for n in range(20)]
    assert (
        "Hold 20 waiting jobs of ada until Wed 13:00 UTC. That lowers the chance from 99 % to 1 %."
        in told(burst)
    )
    assert "release a few at a time" in told(burst)


def test_two_arrays_of_one_user_are_two_sweeps_and_no_more_is_held_than_helps():
    burst = only_burst([*array("7", 12, "ada"), *array("8", 9, "ada")], {"ada": 0.125})
    assert [(each.array_id, each.jobs) for each in burst.sweeps] == [("7", 12), ("8", 9)]
    assert (burst.hold.command, burst.hold.jobs) == ("scontrol hold '7_[0-11]'", 12)
    assert not burst.hold.recurs


def test_a_sweep_is_held_whole_but_for_its_jobs_that_run_or_are_held_already():
    """The last tasks start after the burst, and would take the place of the first."""
    tasks = array("7", 7, "ada")
    tasks[0] |= {"start": NOW - 1, "state": "running"}
    tasks[5] |= {"pending_reason": "JobHeldUser"}
    burst = only_burst(tasks, {"ada": 1}, 2.5 * GB, cluster=None)
    assert burst.end == NOW + HOUR
    assert burst.hold.release_command == "scontrol release '7_[1-4],7_6'"


def test_holding_does_not_help_against_jobs_that_run():
    burst = only_burst([running("1", user="bob"), *sweep("ada", 2)], {"ada": 0.5, "bob": 3})
    assert burst.hold is None
    assert told(burst) == "Holding waiting jobs would not help much: 75 % comes from jobs that already run."


def test_a_hold_that_only_shortens_a_burst_says_so():
    burst = only_burst([running("1", user="bob"), waiting("2", hours=4, user="ada")], {"ada": 3, "bob": 3})
    assert burst.hold.probability == burst.probability
    assert "stays 99 % likely, but its time over the threshold falls from about 3 h 58 min to 1 h" in told(
        burst
    )
    assert "only moves the burst" in told(burst)


def test_a_calibrated_burst_agrees_with_its_band_and_a_hold_leaves_some_chance():
    past = [
        finished(str(n), n * HOUR, write_bytes=(3 if n % 10 == 5 else 0.1) * GB * HOUR) for n in range(2, 99)
    ]
    site = site_of([*past, *sweep("ada", 20)], WIDE, futures=20, threshold_bytes_per_second=2 * GB)
    now, futures = futures_of(site, {str(100 + n): 0.3 * GB * HOUR for n in range(20)})
    calibration = calibrate(now, futures)
    burst = bursts(now.queue, futures, 2 * GB, 0.4, calibration.chance, calibration.total)[0]
    assert burst.users[0].user == "ada"
    assert 0 < burst.hold.probability < 0.2 < burst.probability < 1
    assert max(calibration.total.p50[:60]) <= burst.peak_bytes_per_second <= max(calibration.total.p90[:60])


def test_a_bursts_chance_is_that_of_any_of_its_minutes():
    """Half of the futures burst in the first ten minutes, and a further quarter in the next ten."""
    now, futures = futures_of(site_of([], futures=20))
    written = np.zeros_like(futures.write)
    written[:10, :10] = written[5:15, 10:20] = 2 * GB
    (burst,) = bursts_of(now, replace(futures, write=written), GB)
    assert (burst.probability, burst.expected_minutes) == (0.75, 10)


def test_one_wild_draw_does_not_decide_the_cause():
    site = site_of([waiting("1", user="ada"), waiting("2", user="bob")], futures=20)
    _, futures = futures_of(site, {"1": 3 * GB * HOUR, "2": GB * HOUR})
    wild = futures.bytes.copy()
    wild[0, 1] *= 1e6
    assert shares_of(replace(futures, bytes=wild), 2 * GB, 0, 60).jobs == pytest.approx(
        [0.71, 0.29], abs=0.01
    )


@pytest.mark.parametrize("jobs", [[], [waiting("1", user="ada")]])
def test_a_burst_that_only_the_calibration_expects_blames_nobody(jobs):
    now, futures = futures_of(site_of(jobs, futures=10))
    chance = np.repeat([0.7, 0.1], [60, 1380])
    (burst,) = bursts(now.queue, futures, GB, 0.5, lambda _: chance, band(futures.write))
    assert (burst.probability, burst.peak_bytes_per_second, burst.background_share) == (0.7, GB, 1)
    assert not burst.users and burst.hold is None


def test_a_dip_parts_a_window_only_if_it_is_deep_and_long():
    chance = np.repeat([0.4, 0.6, 0.4, 0.6, 0, 0.6, 0, 0.6, 0, 0.4], [5, 5, 60, 5, 25, 5, 40, 5, 40, 5])
    assert likely_windows(chance, 0.5) == [(5, 105), (145, 150)]
    assert len(likely_windows(np.random.default_rng(0).normal(0.5, 0.1, 1440), 0.5)) == 1


@given(st.floats(0.001, 0.99), st.floats(0, 1e12), st.floats(1, 1e3))
def test_a_peak_is_over_the_threshold_and_inside_the_band(chance, median, width):
    (peak,) = level_if_over(np.array([chance]), Band(p10=[0], p50=[median], p90=[median * width]), GB)
    assert max(median, GB) <= peak <= max(median * width, GB) * (1 + 1e-9)


@given(st.sets(st.tuples(st.sampled_from(["7", "70"]), st.integers(0, 12))))
def test_ranges_name_exactly_the_tasks(tasks):
    named = []
    for array_id, _, indexes in (each.partition("_") for each in in_ranges([f"{a}_{n}" for a, n in tasks])):
        ends = [int(end) for end in indexes.strip("[]").split("-")]
        named += [(array_id, n) for n in range(ends[0], ends[-1] + 1)]
    assert sorted(named) == sorted(tasks)


@pytest.mark.parametrize("job_id", ["1; ls", "$(ls)", "solve", "-a", "1\n", "1,2", "12[3].pbs", "\u0663", ""])
def test_an_id_that_is_not_slurms_gets_no_command(job_id):
    assert slurm_command("hold", in_ranges(["5", job_id])) is None


def test_a_command_keeps_ids_as_they_are():
    ids = in_ranges(["007", "8_01", "9+1", "6_1", "6_2"])
    assert shlex.split(slurm_command("hold", ids)) == ["scontrol", "hold", "6_[1-2],007,8_01,9+1"]
