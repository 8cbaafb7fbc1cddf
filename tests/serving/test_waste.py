"""Warnings of waste as a user meets them."""

import json

import numpy as np
import pytest

from jobcast.features.history import History
from jobcast.jobs import job_table
from jobcast.models.baselines import LastTwo
from jobcast.models.registry.versions import Stamp
from jobcast.serving.answers import Served, answer
from jobcast.serving.schemas import PredictRequest
from jobcast.targets import RUNTIME
from support.command import jobcast_here
from support.sites import FIRST, configured, store

GIB, DAY = 2**30, 86_400
SCRIPT = "#!/bin/sh\n#SBATCH --time=2:00:00 --cpus-per-task=16 --mem=4G\n./fit\n"
TIMED_OUT, WELL = {"state": "timeout"}, {}
IDLE_CORES, IDLE_GPUS = {"cpu_seconds": 7_000}, {"gpus": 4, "gpu_busy_share": 0.03}


def past(*endings, **columns):
    """Ada's jobs, one a day, as Slurm records those of `SCRIPT`."""
    job = {"user": "ada", "queue": "cpu", "nodes": 1, "cpus": 16, "gpus": 0, "script": SCRIPT}
    job |= {"requested_seconds": 7_200, "requested_memory_bytes": 4 * GIB, "state": "completed"}
    return job_table(
        [
            job
            | {"job_id": str(900 + day), "name": f"secret{day}", "submit": FIRST + DAY * day}
            | {"start": FIRST + DAY * day, "end": FIRST + DAY * day + 7_000}
            | columns
            | ending
            for day, ending in enumerate(endings)
        ]
    )


def warned(home, jobs, options=None, **changes):
    job = {"user": "ada", "name": "secret99", "script": SCRIPT} | changes
    request = {"site": "s", "jobs": [job], "read_directives": True} | (options or {})
    return answer(home, PredictRequest.model_validate(request), {}, History(jobs), None)[0].get(
        "waste_warnings"
    )


@pytest.mark.parametrize(
    ("endings", "words", "cure"),
    [
        (
            [WELL, *[TIMED_OUT] * 4],
            "4 of your last 5 jobs like this hit the time limit of 2 h. Ask for more time",
            {"requested_seconds": 7_260},
        ),
        (
            [{"state": "out_of_memory"}] * 3,
            "Your last 3 jobs like this ran out of memory with 4.0 GiB. Ask for more memory",
            {"requested_memory_bytes": 8 * GIB},
        ),
        ([IDLE_CORES] * 3, "Your last 3 jobs like this kept about 1 of 16 cores busy. Check", {"cpus": 8}),
        ([IDLE_GPUS] * 3, "Your last 3 jobs like this left 4 GPUs idle (3 % busy). Check", {"gpus": 1}),
        (
            [{"gpus": 1, "gpu_peak_share": 0.05}] * 3,
            "Your last 3 jobs like this left the GPU idle (at most 5 % busy). Check",
            {"gpus": None},
        ),
        (
            [IDLE_CORES | {"allocated_cpus": 128}] * 3,
            "Your last 3 jobs like this kept about 1 of 128 cores busy. "
            "Check that the program runs in parallel, or share a node",
            {"queue": "shared"},
        ),
    ],
)
def test_a_warning_gives_its_evidence_until_the_request_is_changed(home, endings, words, cure):
    jobs, same = past(*endings), {"gpus": endings[-1].get("gpus")}
    (warning,) = warned(home, jobs, **same)
    assert warning["message"].startswith(words)
    assert warned(home, jobs, **same, account="other")
    for change in cure, {"user": "bob"}, {"name": "other"}, {"elapsed_seconds": 5}:
        assert warned(home, jobs, **same | change) is None, change


@pytest.mark.parametrize(
    "endings",
    [[TIMED_OUT], [WELL, WELL, TIMED_OUT], [TIMED_OUT] * 9 + [WELL] * 3, [TIMED_OUT, WELL] * 5 + [TIMED_OUT]],
)
def test_weak_evidence_gives_no_warning(home, endings):
    assert warned(home, past(*endings)) is None


def test_the_few_time_outs_of_a_sweep_do_not_count_as_all_of_it_by_ending_last(home):
    together = {"submit": FIRST, "start": FIRST, "end": FIRST + 7_000}
    quick = {"end": FIRST + 60}
    assert warned(home, past(*[TIMED_OUT] * 10, *[quick] * 90, **together)) is None
    (warning,) = warned(home, past(*[TIMED_OUT] * 95, *[quick] * 5, **together))
    assert warning["message"].startswith("95 of your last 100 jobs")


def test_a_default_counts_as_the_same_request_but_a_removed_line_does_not(home):
    bare, endings = SCRIPT.replace(" --mem=4G", ""), [{"state": "out_of_memory"}] * 3
    assert warned(home, past(*endings, script=bare), script=bare + "# edited\n")
    assert warned(home, past(*endings), script=bare) is None
    assert warned(home, past(*endings, script=None), script=bare) is None


def test_a_time_out_at_a_limit_that_an_operator_lowered_is_not_held_against_the_request(home):
    assert warned(home, past(*[TIMED_OUT] * 5, limit_seconds=3_600)) is None


@pytest.mark.parametrize("unknown", [["name", "nodes", "gpus", "script"], ["cpus", "gpus", "script"]])
def test_a_script_matches_a_log_that_records_less(home, unknown):
    assert warned(home, past(*[TIMED_OUT] * 3, **dict.fromkeys(unknown)))


def test_jobs_are_named_only_with_explain_which_the_shared_token_may_not_ask_for(home):
    jobs = past(WELL, *[TIMED_OUT] * 4)
    shown = json.dumps(warned(home, jobs))
    assert not any(text in shown for text in ("secret", "ada", "904"))
    assert warned(home, jobs, {"explain": True})[0]["job_ids"] == ["904", "903", "902", "901"]


def test_the_request_and_the_settings_switch_warnings(home):
    jobs, stated = past(*[TIMED_OUT | IDLE_CORES] * 4), {"cpus": 16, "requested_seconds": 7_200}
    assert [each["kind"] for each in warned(home, jobs)] == ["timeout", "idle_cores"]
    assert warned(home, jobs, {"check_waste": False}) is None
    assert warned(home, jobs, {"read_directives": False}, **stated) is None
    assert warned(home, jobs, {"read_directives": False, "check_waste": True}, **stated)
    assert warned(home, jobs, {"as_of": FIRST + DAY}) is None
    only = configured(home, 'sites.s.warnings.kinds = ["idle_cores"]')
    assert [each["kind"] for each in warned(only, jobs)] == ["idle_cores"]
    assert warned(configured(home, "defaults.warnings.least_chance = 0.99"), jobs) is None


def test_a_job_that_may_time_out_is_not_told_to_ask_for_less_time(home):
    """The user's many quick jobs of another name make the model expect a quick one."""
    quick = [{"name": "quick", "end": FIRST + DAY * day + 60} for day in range(5, 105)]
    history, model = History(past(*[TIMED_OUT] * 5, *quick)), LastTwo(RUNTIME)
    model.fit(history.examples(RUNTIME, np.inf, 50), history)
    jobs = [{"user": "ada", "name": name, "script": SCRIPT} for name in ("quick", "secret")]
    request = PredictRequest.model_validate({"site": "s", "jobs": jobs, "read_directives": True})
    plain, at_risk = answer(home, request, {"runtime": Served(model, Stamp(1, 0))}, history, None)
    assert "advice" in plain["runtime"]
    assert "advice" not in at_risk["runtime"]


def test_the_commands_show_a_warning_and_its_record(home):
    store(home, "s", past(*[TIMED_OUT] * 10))
    (script := home.path / "secret7").write_text(SCRIPT)
    for command in "predict", "plan":
        printed = jobcast_here(command, script, "--site", "s", "--user", "ada", home=home).stdout
        assert "Warning: Your last 10 jobs like this hit the time limit of 2 h." in printed
    printed = " ".join(jobcast_here("warnings", "--site", "s", home=home).stdout.split())
    assert "time-out 8 of 8 jobcast's warning 8 100 % 100 %" in printed
    assert "No job can be judged for idle GPUs" in printed
    assert "may not record it: out of memory." in printed
    strict = jobcast_here("warnings", "--site", "s", "--least-chance", "0.99", "--json", home=home)
    assert json.loads(strict.stdout)["warnings"][0]["warning"]["warned"] == 0
