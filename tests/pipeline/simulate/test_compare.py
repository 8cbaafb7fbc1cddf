import numpy as np
import pandas as pd
import pytest

from jobcast.errors import InputError, JobcastError
from jobcast.ingest import read_jobs
from jobcast.jobs import job_table
from jobcast.pipeline.backtest.estimates import read_estimates
from jobcast.pipeline.simulate.compare import compare_schedules
from jobcast.settings.training import TrainingSettings
from jobcast.simulation.schedules import scheduling_estimate
from support.command import jobcast_here, jobcast_json
from support.queues import DAY, HOUR, NOW, between, finished, site_of
from support.sites import store

TRAINING = TrainingSettings()
IDS = np.array(["1", "2", "3", "1"], dtype=object)


def test_all_waits_on_kth_equal_the_reference(shared, tmp_path):
    site = site_of(read_jobs(shared / "traces/kth.swf.gz"), {"partitions": {"all": {"cpus": 100}}})
    reference, file = pd.read_csv(shared / "traces/kth-waits.csv.gz"), tmp_path / "last2.csv"
    reference.rename(columns={"last2_estimate": "predicted"}).to_csv(file, index=False)
    found = compare_schedules(site, ["easy", "sjbf"], ["request", "actual", str(file)], TRAINING).schedules
    columns = {"easy_request": 0, "sjbf_request": 1, "sjbf_actual": 3, "sjbf_last2": 5}
    for column, place in columns.items():
        np.testing.assert_array_equal(found[place].jobs["wait_seconds"], reference[column])
    assert found[0].figures["mean_bounded_slowdown"] == pytest.approx(92.58, abs=0.005)


def test_the_estimate_for_scheduling_is_bold_for_a_job_that_may_be_short_and_not_for_a_long_one():
    runtime = between([600, 10, 30 * HOUR, 600], [600, 20 * HOUR, 30 * HOUR, 600])
    short, doubtful, long, narrow = scheduling_estimate(runtime, np.array([0.1, 0.1, 0.1, 0.001]))
    assert short < narrow < 600 and long >= 30 * HOUR
    runtime.quantiles[1, :10] = 10
    assert scheduling_estimate(runtime, 0.1)[1] < doubtful / 5


def test_soft_limits_that_lower_nothing_say_so():
    site = site_of([finished("1", DAY, requested_seconds=DAY)])
    (note,) = compare_schedules(site, ["soft-limits"], ["request", "actual"], TRAINING, runs=1).notes
    assert note.startswith("With request, no job gets a soft limit")


def test_soft_limits_hold_only_in_the_partitions_that_the_settings_name(home, tmp_path):
    (home.folder() / "jobcast.toml").write_text('[sites.s.slurm]\nsoft_limit_partitions = ["cpu", "short"]')
    queues, out = ["cpu", "cpu,short", "cpu,gpu", "gpu", None], tmp_path / "waits.csv"
    jobs = [finished(str(n), DAY - n, queue=queue, requested_seconds=DAY) for n, queue in enumerate(queues)]
    store(home, "s", job_table(jobs))
    jobcast_here("simulate", "--site=s", "--policy=soft-limits", "--estimates=actual", "--out", out)
    assert (pd.read_csv(out)["estimate_seconds"] < DAY).tolist() == [True, True, False, False, False]


def easy_waits_hours(jobs, partition, **cluster):
    site = site_of(jobs, {"partitions": {"main": {"cpus": 4} | partition}} | cluster)
    found = compare_schedules(site, ["easy"], ["request"], TRAINING)
    return (found.schedules[0].jobs["wait_seconds"] / HOUR).fillna(-1).tolist()


def test_a_job_over_its_partitions_time_limit_is_not_scheduled():
    jobs = [
        finished("1", DAY, hours=3, cpus=4),
        finished("2", DAY, hours=3, qos="long"),
        finished("3", DAY, requested_seconds=3 * HOUR, limit_seconds=HOUR),
        finished("4", DAY, hours=3, requested_seconds=HOUR, limit_seconds=3 * HOUR),
    ]
    assert easy_waits_hours(jobs, {"max_seconds": 2 * HOUR}, qos_over_max_seconds=["long"]) == [-1, 0, 0, 0]


def test_memory_and_gpu_types_count_with_no_node_down():
    partition = {"memory_bytes": 100, "down_memory_bytes": 90, "gpu_types": {"a100": 1, "t4": 1}}
    partition |= {"down_gpu_types": {"a100": 1}}
    for asked in ({"requested_memory_bytes": 60}, {"gpus": 1, "gpu_type": "a100"}):
        assert easy_waits_hours([finished(str(n), DAY, **asked) for n in range(2)], partition) == [0, 1]


def test_fair_share_comes_from_the_simulated_usage_and_not_from_todays_factors():
    jobs = [finished(str(n), DAY, cpus=4, user=user) for n, user in enumerate(["ada", "ada", "bob"])]
    priority = {"fair_share_weight": 1000, "fair_shares": [{"user": "bob", "factor": 0}]}
    assert easy_waits_hours(jobs, {}) == [0, 1, 2]
    assert easy_waits_hours(jobs, {}, priority=priority) == [0, 2, 1]


def test_a_model_of_waits_gives_no_estimates():
    with pytest.raises(JobcastError, match="neither a file"):
        compare_schedules(site_of([finished("1", DAY)]), ["easy"], ["no_wait"], TRAINING)


def test_what_io_aware_saves_and_costs():
    jobs = [finished(str(n), DAY, write_bytes=0.7e9 * HOUR) for n in range(2)] + [finished("3", DAY, cpus=9)]
    found = compare_schedules(site_of(jobs, threshold_bytes_per_second=1e9), [], ["actual"], TRAINING)
    figures = {schedule.policy: schedule.figures for schedule in found.schedules}
    assert figures["easy"] == pytest.approx(
        {"jobs": 2, "never_started": 1, "mean_wait_seconds": 0, "longest_wait_seconds": 0}
        | {"mean_bounded_slowdown": 1, "utilisation": 0.5}
        | {"minutes_over_io_limit": 60, "bytes_over_io_limit": 0.4e9 * HOUR}
    )
    assert figures["io-aware"] == pytest.approx(
        {"jobs": 2, "never_started": 1, "mean_wait_seconds": HOUR / 2, "longest_wait_seconds": HOUR}
        | {"mean_bounded_slowdown": 1.5, "utilisation": 0.25}
        | {"minutes_over_io_limit": 0, "bytes_over_io_limit": 0}
    )
    assert "never start" in found.notes[0]


@pytest.mark.parametrize(
    ("isolate", "minutes", "bytes_over"), [(False, 60, 5e9 * HOUR), (True, 120, 4e9 * HOUR)]
)
def test_jobs_that_are_over_the_limit_alone(isolate, minutes, bytes_over):
    jobs = [finished(str(n), DAY, write_bytes=3e9 * HOUR) for n in range(2)]
    site = site_of(jobs, threshold_bytes_per_second=1e9, isolate_heavy_jobs=isolate)
    figures = compare_schedules(site, ["io-aware"], ["actual"], TRAINING).schedules[0].figures
    assert (figures["minutes_over_io_limit"], figures["bytes_over_io_limit"]) == pytest.approx(
        (minutes, bytes_over)
    )


def test_a_models_estimates_do_not_see_later_outcomes(site_jobs):
    def schedule(jobs):
        site = site_of(
            jobs, {"partitions": {"all": {"cpus": 512, "queues": ["*"]}}}, threshold_bytes_per_second=1e8
        )
        return compare_schedules(site, ["io-aware"], ["last2"], TRAINING).schedules[0].jobs

    moment, altered = site_jobs["submit"].iloc[400], site_jobs.copy()
    altered.loc[altered["end"] >= moment, ["end", "write_bytes"]] += [HOUR, 1e12]
    before, after = schedule(site_jobs), schedule(altered)
    assert before["estimate_seconds"][:400].equals(after["estimate_seconds"][:400])
    assert not before["estimate_seconds"].equals(after["estimate_seconds"])


@pytest.mark.parametrize(
    ("policies", "estimates", "cause"),
    [
        (["best"], "request", "no policy 'best'"),
        ([], "last3", "neither a file"),
        (["io-aware"], "request", "bytes"),
    ],
)
def test_a_mistake_names_its_cause(policies, estimates, cause):
    with pytest.raises(JobcastError, match=cause):
        compare_schedules(site_of([finished("1", DAY)]), policies, [estimates], TRAINING)


@pytest.mark.parametrize(
    "content",
    [
        b"job_id,predicted\n1,60\n2,90.5\n1,7200\n",
        b'job_id,predicted\n1.0,60\n2.0,90.5\n1.0,"7,200.0"\n',
        "job_id;predicted\n1;60\n2;90,5\n1;7\N{NO-BREAK SPACE}200\n".encode(),
        b"\xef\xbb\xbfMy estimates\r\nPredicted;Job ID\r\n60;1\r\n\r\n90,5;2\r\n;3\r\n02:00:00;1\r\n",
        'job_id\tpredicted\n"1"\t 60\n2\t90.5\n9\t1\n1\t7.2e3'.encode("utf-16"),
    ],
)
def test_a_file_of_estimates_as_people_save_it(tmp_path, content):
    (tmp_path / "e.csv").write_bytes(content)
    np.testing.assert_array_equal(read_estimates(tmp_path / "e.csv", IDS), [60, 90.5, np.nan, 7200])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,seconds\n1,60\n", "job_id and predicted"),
        ("job_id,predicted\n1,60\n2,soon\n", "line 3: predicted 'soon' is not"),
        ("job_id,predicted\n1,-4\n", "line 2"),
        ("job_id,predicted\n1,inf\n", "line 2"),
        ("job_id,predicted\n1,60,3\n", "line 2: the row has 3 fields"),
        ("job_id;predicted\n1;1,200\n", "line 2: cannot tell"),
        ("job_id,predicted\n77,60\n", "none of the site's job ids"),
    ],
)
def test_a_bad_file_of_estimates_is_refused(tmp_path, content, cause):
    (tmp_path / "e.csv").write_text(content)
    with pytest.raises(InputError, match=rf"e\.csv.*{cause}"):
        read_estimates(tmp_path / "e.csv", IDS)


def test_the_command(home, tmp_path):
    store(
        home,
        "s",
        job_table([finished("=1", DAY, cpus=4), finished("2", DAY - HOUR, cpus=4, submit=NOW - DAY + 1)]),
    )
    out = tmp_path / "waits.csv"
    found = jobcast_json("simulate", "--site", "s", "--policy", "fcfs", "--estimates", "actual", "--out", out)
    assert found["capacity_cpus"] == 4 and found["schedules"][0]["longest_wait_seconds"] == HOUR - 1
    rows = [line.split(",")[:2] for line in out.read_text().splitlines()]
    assert rows == [["job_id", "wait_seconds"], ["'=1", "0"], ["2", "3599"]]
    printed = jobcast_here("simulate", "--site", "s", "--estimates", "request").stdout
    assert "as logged" in printed and "conservative" in printed and "io-aware" not in printed
