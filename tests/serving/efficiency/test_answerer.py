import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import event

from jobcast.client.jobcast_client import efficiency_lines
from jobcast.jobs import job_table
from jobcast.serving.access import Viewer
from jobcast.serving.directives import SLURM
from jobcast.serving.efficiency.answerer import Bounds, EfficiencyAnswerer
from jobcast.serving.efficiency.grouping import UserJobs
from jobcast.serving.efficiency.next_time import Case, next_time
from jobcast.store.database import open_database
from jobcast.store.tokens import create_token
from support.command import jobcast_here
from support.guarded import Guarded
from support.sites import FIRST, store

HOUR, MIB, GIB = 3_600, 2**20, 2**30
SETTINGS = """
[sites.s.forecast.cluster.partitions.small]
cpus = 64
max_seconds = 18000
node_memory_bytes = 25769803776
"""
ONE_TASK = "#SBATCH -t 240 -c 8"


def job(job_id, user, ran=600, day=0, peak=GIB, busy=7.5, header=None, **columns):
    """It asks for 8 cores, 16 GiB and 4 hours on one node."""
    submit = FIRST + 86_400 * day
    return {
        "job_id": str(job_id),
        "user": user,
        "name": "sim",
        "state": "completed",
        "nodes": 1,
        "cpus": 8,
        "submit": submit,
        "start": submit + 5,
        "end": submit + 5 + ran,
        "cpu_seconds": busy * ran,
        "requested_seconds": 4 * HOUR,
        "requested_memory_bytes": 16 * GIB,
        "mem_max_bytes": peak,
        "mem_max_node_bytes": peak,
        "script": header and f"#!/bin/sh\n{header}\n./run\n",
    } | columns


def tasks(array, user, *changes, **shared):
    return [
        job(f"{array}_{index}", user, **{"array_id": str(array), "array_index": index} | shared | own)
        for index, own in enumerate(changes)
    ]


def twenty(array, user, **shared):
    return tasks(array, user, *[{}] * 19, {"ran": 1_800, "peak": 2 * GIB}, **shared)


UNFINISHED = {"state": "running", "end": None, "cpu_seconds": None, "peak": None}
TIMED_OUT, RAN_OUT = {"state": "timeout", "ran": 4 * HOUR + 20}, {"state": "out_of_memory", "ran": 30}
TWO_NODES = "#SBATCH -N 2 --ntasks-per-node=4"
# By user: their jobs, and the lines for their last sweep.
CASES = {
    "sweep": (twenty(1, "sweep"), ["--time=1:50:00", "--mem=2688M"]),
    "alone": ([job(2, "alone")], ["--mem=1408M"]),
    "unsampled": (tasks(68, "unsampled", *[{}] * 5, ran=20, peak=3 * MIB), ["--time=0:25:00"]),
    "four": (tasks(60, "four", *[{}] * 4), ["--mem=1408M"]),
    "five": (tasks(61, "five", *[{}] * 5), ["--time=0:40:00", "--mem=1408M"]),
    "daily": ([job(70 + day, "daily", day=day) for day in range(10)], ["--time=0:20:00", "--mem=1408M"]),
    "shared-limit": (
        [job(62, "shared-limit", 2_000, -1, name="other"), *tasks(63, "shared-limit", *[{}] * 5)],
        ["--time=2:00:00", "--mem=1408M"],
    ),
    "tight": (
        [job(64, "tight", 570, -1, name="other", requested_seconds=600), *tasks(65, "tight", *[{}] * 5)],
        ["--mem=1408M"],
    ),
    "tight-shell": (
        [
            job(66, "tight-shell", day=-1, name="sh", interactive=1, **TIMED_OUT),
            *tasks(67, "tight-shell", *[{}] * 5),
        ],
        ["--time=0:40:00", "--mem=1408M"],
    ),
    "per-cpu": (
        twenty(3, "per-cpu", header="#SBATCH -N 1 -n 8 --mem-per-cpu=2G"),
        ["--time=1:50:00", "--mem-per-cpu=384M"],
    ),
    "two-nodes": (
        twenty(4, "two-nodes", nodes=2, header=f"{TWO_NODES} --mem-per-cpu=2G"),
        ["--time=1:50:00", "--mem-per-cpu=768M"],
    ),
    "pbs": (
        twenty(5, "pbs", header="#PBS -l nodes=1:ppn=8,mem=16gb"),
        ["#PBS -l walltime=1:50:00", "#PBS -l mem=2688mb"],
    ),
    "lsf": (twenty(6, "lsf", header="#BSUB -n 8 -M 16GB"), ["#BSUB -W 1:50"]),
    "no-script": (twenty(7, "no-script", nodes=2), ["--time=1:50:00", None]),
    "unmeasured": (tasks(8, "unmeasured", *[{}] * 4, {"peak": None}), ["--time=0:40:00"]),
    "timeout": (tasks(9, "timeout", *[{}] * 19, TIMED_OUT), ["--time=8:00:00"]),
    "capped": ([job(10, "capped", queue="small", **TIMED_OUT)], ["--time=5:00:00"]),
    "at-cap": ([job(11, "at-cap", 5 * HOUR, queue="small", state="timeout", requested_seconds=5 * HOUR)], []),
    "cut": ([job(12, "cut", state="timeout", limit_seconds=600)], []),
    "oom": (tasks(13, "oom", *[{}] * 19, RAN_OUT), ["--mem=32768M"]),
    "oom-per-cpu": (
        [job(14, "oom-per-cpu", queue="small", header=f"{ONE_TASK} --mem-per-cpu=2G", **RAN_OUT)],
        ["--mem-per-cpu=3072M"],
    ),
    "requeued": ([job(69, "requeued", state="requeued", submit=FIRST - 60), job(69, "requeued")], []),
    "failed": ([job(15, "failed", 9, state="failed")], []),
    "mostly-failed": (tasks(16, "mostly-failed", {}, {}, {"state": "failed"}), []),
    "unfinished": (tasks(17, "unfinished", *[{}] * 19, UNFINISHED), []),
    "longer-before": ([job(18, "longer-before", 3 * HOUR, -1, 15 * GIB), *twenty(19, "longer-before")], []),
    "other-name": (
        [job(20, "other-name", 3 * HOUR, -1, 15 * GIB, name="other"), *twenty(21, "other-name")],
        ["--time=1:50:00", "--mem=2688M"],
    ),
    "serial": (
        twenty(22, "serial", busy=0.99, header=f"{ONE_TASK} --mem-per-cpu=2G"),
        ["--cpus-per-task=1", "--mem-per-cpu=2688M"],
    ),
    "serial-default": (
        tasks(23, "serial-default", *[{}] * 20, busy=0.99, peak=None, header=ONE_TASK),
        ["--time=1:10:00", "--cpus-per-task=1", "--mem=16384M"],
    ),
    "ranks": (twenty(24, "ranks", busy=0.99, header="#SBATCH -N 1 -n 8"), ["--time=1:50:00", "--mem=2688M"]),
    "no-limit": ([job(27, "no-limit", requested_seconds=None)], ["--mem=1408M"]),
    "shell": ([job(25, "shell", interactive=1, **TIMED_OUT)], []),
    "never-ran": ([job(26, "never-ran", 0, peak=None, state="cancelled", cpu_seconds=None)], []),
}
OTHERS = [
    job(30, "gpu", gpus=4, gpu_peak_share=0, energy_joules=3.6e6, ran=HOUR),
    job(31, "gpu", gpus=4, gpu_peak_share=0.9, day=1, name="\x1b[2Jevil\nname"),
    job(32, "gpu", gpus=2, gpu_busy_share=0.05, day=2),
    *(job(40 + number, "loop", submit=FIRST - 60 * number, name=f"run{number}") for number in range(3)),
    job(50, "before", day=-400),
    job(50, "after", 1_200),
    job(51, None),
    job(52, "busy", **UNFINISHED),
]


@pytest.fixture(scope="module")
def site(new_home):
    home = new_home(SETTINGS)
    store(home, "s", job_table([*(row for rows, _ in CASES.values() for row in rows), *OTHERS]))
    return home


@pytest.fixture(scope="module")
def answerer(site):
    return EfficiencyAnswerer(site, "s", Viewer())


def texts(sweep):
    return {line.label: line.text for line in sweep.lines}


@pytest.mark.parametrize("user", CASES)
def test_the_lines_to_use_next_time(answerer, user):
    found = [each.directive for each in answerer.of_user(user).sweeps[0].next_time]
    assert [line and line.removeprefix("#SBATCH ") for line in found] == CASES[user][1]


@pytest.mark.parametrize(("user", "why"), [("four", "needs 5 similar jobs"), ("tight", "other recent jobs")])
def test_a_time_limit_that_is_not_lowered_has_a_reason(answerer, user, why):
    assert any(why in note for note in answerer.of_user(user, 1).notes)


def test_a_requeued_job_may_have_gone_on_from_a_checkpoint(answerer):
    assert answerer.of_job("69").sweeps[0].findings[0].startswith("It was requeued, so")


def test_a_sweeps_tiny_share_reads_well(answerer):
    assert texts(answerer.of_job("68").sweeps[0])["Time"] == "0:00:20 of 4:00:00 (under 1 %)"


def test_one_job_has_all_that_seff_prints(answerer):
    (sweep,) = answerer.of_job("2").sweeps
    assert texts(sweep) == {
        "State": "completed",
        "Size": "8 cores on 1 node",
        "Time": "0:10:00 of 4:00:00 (4 %)",
        "CPU": "1:15:00 of 1:20:00 core time (94 %)",
        "Memory": "1.0 GiB of 16 GiB (6 %)",
    }
    assert sweep.totals.idle_core_hours == pytest.approx(300 / HOUR)


def test_one_task_is_advised_by_the_worst_of_its_array(answerer):
    (sweep,) = answerer.of_job("1_0").sweeps
    assert [each.job_id for each in sweep.jobs] == ["1_0"]
    assert sweep.next_time == answerer.of_job("1").sweeps[0].next_time
    assert answerer.of_job("17_0").sweeps[0].next_time == []
    assert answerer.of_job("17").notes == ["1 of its 20 tasks have not ended, and are left out."]


@pytest.mark.parametrize("task", ["9_0", "13_0"])
def test_nothing_is_lowered_for_a_task_whose_sibling_hit_a_limit(answerer, task):
    assert {each.change for each in answerer.of_job(task).sweeps[0].next_time} == {"raise"}


def test_a_peak_shows_unused_gpus_and_gives_no_mean(answerer):
    low, peaked, unused = answerer.of_user("gpu").sweeps
    assert texts(unused)["GPU"] == "busy 0 % of the time; 4 GPU-hours idle"
    assert texts(unused)["Energy"] == "1.0 kWh, at a mean of 1.0 kW"
    assert unused.findings[0].startswith("It never used the GPUs.")
    assert texts(peaked)["GPU"] == "busy up to 90 %, with no mean measured"
    assert peaked.totals.gpu_busy_share is None
    assert peaked.findings == []
    assert low.findings[0].startswith("It left the GPUs mostly idle.")


def test_jobs_that_are_submitted_in_a_loop_are_one_sweep(answerer):
    assert [sweep.title for sweep in answerer.of_user("loop").sweeps] == ["3 jobs, 42 to 40"]
    assert len(answerer.of_user("gpu", 2).sweeps) == 2


def test_an_id_that_recurs_is_the_latest_job_or_the_named_users(answerer):
    assert answerer.of_job("50").sweeps[0].user == "after"
    assert answerer.of_job("50", "before").sweeps[0].user == "before"
    assert answerer.of_job("51").totals.jobs == 1
    assert answerer.of_job("52").summary == "Job 52 has not ended yet, so its use is not known."


def test_a_sweep_that_is_not_read_whole_is_not_lowered(site):
    (sweep,) = EfficiencyAnswerer(site, "s", Viewer(), Bounds(read=10)).of_user("sweep").sweeps
    assert sweep.next_time == []
    assert "earlier jobs of this sweep may be missing" in sweep.findings[-1]


@given(
    st.lists(
        st.tuples(
            st.integers(1, 4 * HOUR),
            st.integers(MIB, 16 * GIB),
            st.sampled_from(["completed"] * 9 + ["failed", "cancelled", "timeout", "out_of_memory"]),
        ),
        min_size=1,
        max_size=6,
    )
)
def test_no_line_would_have_stopped_a_job_of_the_sweep(outcomes):
    rows = [{"ran": ran, "peak": peak, "state": state} for ran, peak, state in outcomes]
    jobs = UserJobs(job_table(tasks(1, "u", *rows)))
    ran, peaks, states = zip(*outcomes, strict=True)
    found = next_time(Case(jobs.all, jobs.all, jobs.all, jobs.submission(0), None, SLURM, {})).suggestions
    amounts = {each.resource: each.amount for each in found}
    assert amounts.get("time", np.inf) >= 1.25 * max(ran)
    assert amounts.get("memory", np.inf) >= 1.25 * max(peaks)
    assert (amounts.get("time", 0) > 4 * HOUR) == ("timeout" in states)
    assert (amounts.get("memory", 0) > 16 * GIB) == ("out_of_memory" in states)


def test_with_no_script_the_dialect_is_that_of_the_log(home):
    line = (
        "11/14/2023 23:13:20;E;7.pbs;user=ann start=1700000000 end=1700000600 ctime=1700000000 Exit_status=0"
    )
    lines = (f"{line.replace(';7.', f';{number}.')} Resource_List.walltime=04:00:00\n" for number in range(5))
    (path := home.path / "20231114").write_text("".join(lines))
    jobcast_here("ingest", path, "--site", "p", home=home)
    answer = EfficiencyAnswerer(home, "p", Viewer()).of_user("ann")
    assert [each.directive for each in answer.sweeps[0].next_time] == ["#PBS -l walltime=0:40:00"]
    assert not any("Slurm" in note for note in answer.notes)


def test_no_query_reads_all_of_a_sites_jobs(site, answerer):
    engine, asked = open_database(site), []

    def note(_connection, _cursor, statement, parameters, *_):
        asked.append((statement, parameters))

    event.listen(engine, "before_cursor_execute", note)
    answerer.of_user("sweep"), answerer.of_job("1_0")
    event.remove(engine, "before_cursor_execute", note)
    with engine.connect() as connection:
        plans = [
            connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {text}", values).all() for text, values in asked
        ]
    steps = {step[-1] for plan in plans for step in plan if re.match(r"\w+ jobs\b", step[-1])}
    assert any("jobs_user" in step for step in steps)
    assert not [
        step for step in steps if "jobs_unfinished" not in step and not re.search(r"AND|\((row)?id=", step)
    ]


def test_both_databases_give_the_same_answer(any_home, answerer):
    store(any_home, "s", job_table([*CASES["unfinished"][0], *OTHERS]))
    other = EfficiencyAnswerer(any_home, "s", Viewer())
    assert other.of_user("unfinished") == answerer.of_user("unfinished")
    assert other.of_job("51") == answerer.of_job("51")


def test_the_command(site):
    def run(*arguments, **options):
        return jobcast_here("efficiency", *arguments, "--site", "s", home=site, **options)

    assert "    #SBATCH --mem=2688M\n" in run("1_[0-19]").stdout
    assert len(json.loads(run("--user", "gpu", "--last", "1", "--json").stdout)["sweeps"]) == 1
    assert "Job 31: ?[2Jevil?name, by gpu\n" in run("31").stdout
    assert "has no job 999" in run("999", ok=False).stderr
    assert "no finished job of nobody" in run("--user", "nobody").stdout


def test_each_token_sees_only_what_it_may(site):
    engine = open_database(site)
    made = [create_token(engine, "s", *kind) for kind in (["read"], ["predict"])]
    made.append(create_token(engine, "s", "user", user="before"))
    service = Guarded(site)
    read, shared, own = (service.client(token) for token in made)

    def get(client, **query):
        return client.get("/v1/efficiency", params={"site": "s"} | query)

    assert get(read, user="sweep").json()["sweeps"][0]["name"] == "sim"
    assert get(read).status_code == get(read, user="u", last=101).status_code == 422
    nameless = get(shared, job_id="50")
    assert not re.search("after|sim\\b", nameless.text)
    assert ("title", "Job 50") in efficiency_lines(nameless.json())
    assert get(shared, user="after").status_code == get(shared, user="after", job_id="50").status_code == 403
    assert get(own).json()["summary"].startswith("Your last job used")
    assert get(own, job_id="50").json()["sweeps"][0]["user"] == "before"
    assert get(own, user="after").status_code == 403
    assert get(own, job_id="2").text == get(own, job_id="999").text.replace("999", "2")
