"""Plans at a site whose waits follow a known rule, so that each answer can be checked."""

import json
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jobcast.features.history import History
from jobcast.job_limits import LAST_MOMENT
from jobcast.jobs import job_table
from jobcast.models.baselines import LastWait, Request
from jobcast.models.point import PointModel
from jobcast.models.registry.versions import Stamp
from jobcast.prediction import LEVELS, Prediction
from jobcast.serving.answers import Served, answer
from jobcast.serving.champions import SiteState
from jobcast.serving.plan.planner import plans
from jobcast.serving.plan.schemas import PlanRequest
from jobcast.serving.schemas import PredictRequest
from jobcast.targets import GIB, RUNTIME, WAIT
from jobcast.units import iso, parse_moment
from support.queues import DAY, HOUR, NOW, finished, running, waiting

NODES = {"nodes": 4, "cpus": 64, "gpus": 0, "node_memory_bytes": 64 * GIB, "max_seconds": DAY}
SIZES = {
    "cpu": NODES | {"is_default": True, "default_seconds": 8 * HOUR},
    "short": NODES | {"max_seconds": 4 * HOUR},
    "fat": NODES | {"node_memory_bytes": 512 * GIB, "max_seconds": 3 * DAY},
    "gpu": NODES | {"gpus": 8, "gpu_types": {"a100": 8}},
    "old-gpu": NODES | {"gpus": 8, "gpu_types": {"v100": 8}},
    "owned": NODES | {"is_open": False},
    "scavenge": NODES | {"is_open": True},
    "stopped": NODES | {"is_up": False},
}
CLUSTER = {
    "partitions": {name: {"cpus": 64, "gpus": size["gpus"] or None} for name, size in SIZES.items()},
    "sizes": SIZES,
}
LOG = [
    finished(
        f"{name}{number}",
        HOUR + 60 * number,
        queue=name,
        user="bob" if name == "owned" else "ada",
        account="theirs" if name == "owned" else "ours",
        gpus=size["gpus"] / 8,
        state="preempted" if name == "scavenge" else "completed",
    )
    for name, size in SIZES.items()
    for number in range(1, 13)
]
MAINTENANCE = {"name": "for-bob", "start": iso(NOW + 6 * HOUR), "end": iso(NOW + 2 * DAY)}


class KnownWaits(PointModel):
    """In `cpu`, `fat` and `gpu` a job waits about a sixth of its limit, and elsewhere not at all."""

    name = "known"

    def _fit(self, examples, history):
        pass

    def _points(self, queries, history):
        jobs = queries.jobs
        return np.nan_to_num(jobs.requested_seconds) / 6 * np.isin(jobs.queue, ["cpu", "fat", "gpu"])

    def _predict(self, queries, history):
        points = self._points(queries, history)
        return Prediction(points, points[:, None] * (0.5 + LEVELS))


class KnownRuntimes(KnownWaits):
    """Its p95 is just under 4 h."""

    def _points(self, queries, history):
        return np.full(len(queries), 2.75 * HOUR)


def served(model):
    model.fitted = True
    return Served(model, Stamp(1, 0))


MODELS = {"runtime": served(KnownRuntimes(RUNTIME)), "wait": served(KnownWaits(WAIT))}


@pytest.fixture(scope="module")
def history():
    return History(job_table(LOG))


@pytest.fixture
def plan(home, history):
    def ask(directives="-p cpu -t 24:00:00", cluster=CLUSTER, queue=(), models=MODELS, job=None, **options):
        (path := home.folder("sites", "s") / "cluster.json").write_text(json.dumps(cluster))
        os.utime(path, (NOW, NOW))
        script = directives if directives.startswith("#") else f"#!/bin/sh\n#SBATCH {directives}\n"
        body = {
            "site": "s",
            "jobs": [{"user": "ada", "script": script} | (job or {})],
            "as_of": NOW,
        } | options
        state = SiteState(None, History(job_table([*LOG, *queue])) if queue else history, models)
        found = plans(home, PlanRequest.model_validate(body), state)
        return found["plans"][0] | {"stale": found["stale"]}

    return ask


def hours(span, since=NOW):
    return [(parse_moment(moment) - since) / HOUR for moment in span.values()]


def sentences(plan):
    return {offer["sentence"]: offer["directives"] for offer in plan["alternatives"]}


def tried(plan):
    return sorted((each["queue"], each["requested_seconds"] / HOUR) for each in plan["compared"])


def test_a_plan_has_a_start_and_an_end_and_offers_only_what_gains(plan):
    found = plan()
    assert found["summary"] == "It should start in 4 h (8 times in 10, 2 h 30 min to 5 h 30 min)."
    assert hours(found["start"]) == pytest.approx([2.4, 4, 5.6])
    # Adding the quantiles would give 4.05 h to 9.45 h.
    assert hours(found["end"]) == pytest.approx([4.86, 6.75, 8.64], abs=0.03)
    assert tried(found) == [("cpu", 4), ("fat", 24), ("short", 4)]
    assert list(sentences(found).items()) == [
        (
            "In partition short and with 4 h instead of 24 h it should start 4 h sooner; "
            "1 in 20 such jobs need longer.",
            ["#SBATCH --partition=short", "#SBATCH --time=4:00:00"],
        ),
        (
            "With 4 h instead of 24 h it should start 3 h 30 min sooner; 1 in 20 such jobs need longer.",
            ["#SBATCH --time=4:00:00"],
        ),
    ]
    assert hours(found["alternatives"][0]["end"])[1] == pytest.approx(2.75, abs=0.03)


def test_the_prediction_and_the_advised_limit_are_those_of_predict(plan, home, history):
    options = {"risk": 0.2, "quantiles": [0.3], "read_directives": True, "targets": ["runtime"]}
    job = {"user": "ada", "script": "#SBATCH -t 600\n"}
    request = PredictRequest.model_validate({"site": "s", "jobs": [job], "as_of": NOW} | options)
    found = plan(job["script"], **options)
    (predicted,) = answer(home, request, MODELS, history, None)
    assert found["prediction"] == predicted
    limits = {each["requested_seconds"] for each in found["compared"]}
    assert limits == {36_000, predicted["runtime"]["advice"]["limit"]}
    assert found["alternatives"][0]["sentence"].endswith("1 in 5 such jobs need longer.")


def test_with_no_advice_no_limit_is_tried(plan):
    assert tried(plan("-p cpu -t 270")) == [("fat", 4.5)]
    assert tried(plan(models=MODELS | {"runtime": Served(Request(RUNTIME), None)})) == [("fat", 24)]


@pytest.mark.parametrize(
    ("directives", "user", "expected"),
    [
        ("-p cpu", "ada", ["fat", "short"]),
        ("-p cpu,fat", "ada", ["short"]),
        ("-p owned", "bob", []),
        ("-p fat --mem=100G", "ada", []),
        ("-p gpu --gres=gpu:1", "ada", ["old-gpu"]),
        ("-p gpu --gres=gpu:a100:1", "ada", []),
        ("-p gpu", "ada", ["cpu", "fat", "short"]),
        ("-p cpu -C skylake", "ada", []),
    ],
)
def test_the_partitions_that_are_compared(plan, directives, user, expected):
    assert [name for name, _ in tried(plan(f"{directives} -t 60", job={"user": user}))] == expected


def test_a_partition_that_is_open_and_unused_is_compared_and_not_offered(plan):
    pools, sizes = CLUSTER["partitions"] | {"new": {"cpus": 8}}, SIZES | {"new": {"cpus": 8, "is_open": True}}
    found = plan("-p cpu -t 270", {"partitions": pools, "sizes": sizes})
    assert [each["little_evidence"] for each in found["compared"] if each["queue"] == "new"] == [True]
    assert found["alternatives"] == []


def test_with_no_description_the_log_tells_the_partitions(plan):
    found = plan("-p cpu -t 60", {})
    assert [name for name, _ in tried(found)] == ["fat", "short", "stopped"]
    found = plan("-p cpus -t 60", {})
    assert found["little_evidence"]
    assert "'cpus' is unknown" in found["warnings"][0]


def test_a_job_with_no_partition_or_limit_gets_the_defaults(plan):
    found = plan("-n 1")
    assert found["queue"] == "cpu"
    assert found["requested_seconds"] == 8 * HOUR
    assert len(found["notes"]) == 2
    assert tried(found) == [("cpu", 4), ("fat", 72), ("short", 4)]


def test_a_job_with_no_limit_is_not_sent_where_it_would_get_a_shorter_one_unadvised(plan):
    sizes = SIZES | {"short": NODES | {"default_seconds": HOUR}}
    found = plan(
        "-n 1", CLUSTER | {"sizes": sizes}, models=MODELS | {"runtime": Served(Request(RUNTIME), None)}
    )
    assert tried(found) == [("fat", 72)]


def test_a_job_with_no_limit_at_all_is_not_sent_where_it_would_get_one(plan):
    sizes = SIZES | {"cpu": {"cpus": 64, "is_default": True}}
    models = MODELS | {"runtime": Served(Request(RUNTIME), None)}
    assert tried(plan("-n 1", CLUSTER | {"sizes": sizes}, models=models)) == []


def test_a_default_limit_that_is_too_short_is_said(plan):
    sizes = SIZES | {"short": NODES | {"default_seconds": HOUR}}
    assert "would then be stopped" in plan("-p short", CLUSTER | {"sizes": sizes})["notes"][1]
    assert len(plan("-p cpu")["notes"]) == 1


@pytest.mark.parametrize(
    ("directives", "reason", "cure"),
    [
        ("-p cpu -n 65", "asks for 65 CPUs", None),
        (
            "-p cpus -t 60",
            "There is no partition 'cpus'",
            "In partition short it can run, and should start at once.",
        ),
        (
            "-p cpu --mem=100G -t 360",
            "100 GiB on one node",
            "In partition fat it can run, and should start in 1 h",
        ),
        (
            "-p short -t 600",
            "asks for 10 h",
            "With 4 h instead of 10 h it can run, and should start at once; 1 in 20",
        ),
        ("-p gpu --gpus=v100:2 -t 60", "2 GPUs of the type 'v100'", "In partition old-gpu it can run"),
    ],
)
def test_a_job_that_can_never_start_is_told_why_and_where_it_could(plan, directives, reason, cure):
    found = plan(directives)
    assert found["status"] == "never"
    assert found["start"] is None
    assert reason in found["summary"]
    assert next(iter(sentences(found))).startswith(cure) if cure else not found["alternatives"]


def test_down_nodes_and_a_stopped_partition_block_a_job(plan):
    cluster = CLUSTER | {"partitions": CLUSTER["partitions"] | {"cpu": {"cpus": 64, "down_cpus": 32}}}
    for found in plan("-p cpu -n 48 -t 60", cluster), plan("-p stopped -t 60"):
        assert found["status"] == "blocked"
        assert found["wait_seconds"] is None
        assert found["alternatives"][0]["queue"] == "short"


def test_a_shorter_limit_fits_before_maintenance(plan):
    found = plan(cluster=CLUSTER | {"reservations": [MAINTENANCE]}, compare_partitions=False)
    assert hours(found["start"]) == [48, 48, 48]
    assert "from 6 h until 2 d from now. With its time limit, the job does not fit" in found["summary"]
    assert list(sentences(found)) == [
        "With 4 h instead of 24 h it should start 47 h sooner; 1 in 20 such jobs need longer."
    ]
    assert "bob" not in json.dumps(found)


def test_the_jobs_that_maintenance_holds_up_go_first_after_it(plan):
    models, queue = MODELS | NO_WAITS, [waiting("2", **WHOLE | {"hours": 10})]
    found = plan(cluster=CLUSTER | {"reservations": [MAINTENANCE]}, queue=queue, models=models)
    assert hours(found["start"]) == pytest.approx([58, 58, 58])
    assert hours(plan(queue=queue, models=models)["start"]) == pytest.approx([2.4, 4, 5.6])


def test_no_limit_under_the_advice_is_offered_to_fit_before_maintenance(plan):
    found = plan(cluster=CLUSTER | {"reservations": [MAINTENANCE | {"start": iso(NOW + 3 * HOUR)}]})
    assert found["alternatives"] == []


@pytest.mark.parametrize(
    ("directives", "said"),
    [
        ("--hold", "It is held"),
        ("-d afterok:7", "It first waits for its dependency. After that it should start in 1 h"),
        ("--begin=whenever", "begin time"),
        ("--reservation=gone", "names a reservation"),
    ],
)
def test_a_job_that_first_waits_for_something_else_has_no_start(plan, directives, said):
    found = plan(f"-p cpu -t 360 {directives}")
    assert found["status"] == "blocked"
    assert said in found["summary"]
    assert found["start"] is None
    assert found["compared"] == []


def test_the_wait_counts_from_a_begin_time_and_a_past_submission_counts_for_nothing(plan):
    later = plan("-p cpu -t 360 --begin=now+10hours")
    assert hours(later["start"]) == pytest.approx([10.6, 11, 11.4])
    assert later["alternatives"] == []
    assert plan(job={"submit": NOW - DAY, "elapsed_seconds": 5})["start"] == plan()["start"]


def test_an_array_is_planned_by_its_first_task(plan):
    assert "first task" in plan("-p cpu -t 60 -a 1-500%5")["notes"][0]


def test_no_job_starts_before_running_jobs_and_limits_leave_room(plan):
    full = [running("1", cpus=64, hours=1, queue="short", user="bob")]
    assert hours(plan("-p short -t 60", queue=full)["start"])[1] == pytest.approx(1)
    limited, own = CLUSTER | {"limits": [{"jobs": 1}]}, [running("1", hours=1, queue="cpu", user="ada")]
    assert hours(plan("-p short -t 60", limited, own)["start"])[1] == pytest.approx(1)
    assert hours(plan("-p short -t 60", CLUSTER, own)["start"])[1] == 0


# Jobs use their whole limits. For 5 h half of `cpu` is free, and then a job takes all of it for 2 h.
NO_WAITS = {"runtime": Served(Request(RUNTIME), None)}
HALF_FREE = running("1", cpus=32, hours=5, queue="cpu", user="bob")
WHOLE = {"cpus": 64, "hours": 2, "queue": "cpu", "user": "bob"}


@pytest.mark.parametrize(
    ("directives", "others", "expected"),
    [
        ("-p cpu -t 600", [], 0),
        ("-p cpu -t 600", [waiting("2", **WHOLE)], 7),
        ("-p cpu -t 240", [waiting("2", **WHOLE)], 0),
        ("-p cpu,fat -t 600", [waiting("2", **WHOLE)], 0),
        ("-p cpu -t 600 --begin=now+9hours", [waiting("2", **WHOLE)], 9),
        ("-p cpu -t 600", [waiting("2", pending_reason="JobHeldUser", **WHOLE)], 0),
        ("-p cpu -t 600", [waiting("2", pending_reason="QOSMaxJobsPerUserLimit", **WHOLE)], 0),
        ("-p cpu -t 600", [waiting("2", **WHOLE | {"cpus": 65})], 0),
        ("-p cpu -t 600", [waiting(str(2 + number), **WHOLE) for number in range(250)], 505),
    ],
)
def test_with_no_model_of_waits_the_queue_is_simulated(plan, directives, others, expected):
    found = plan(directives, models=NO_WAITS, queue=[HALF_FREE, *others])
    assert hours(found["start"])[1] == pytest.approx(expected, abs=0.01)
    assert found["little_evidence"]
    assert "simulating the queue" in found["notes"][0]


def test_a_simulated_job_waits_behind_its_users_own_and_behind_those_that_maintenance_holds_up(plan):
    own = [running("1", queue="cpu", user="ada"), waiting("2", hours=2, queue="cpu", user="ada")]
    own[1]["pending_reason"] = "QOSMaxJobsPerUserLimit"
    found = plan("-p cpu -t 60", CLUSTER | {"limits": [{"jobs": 1}]}, own, NO_WAITS)
    assert hours(found["start"])[1] == pytest.approx(3)
    found = plan(
        "-p cpu -t 600",
        CLUSTER | {"reservations": [MAINTENANCE]},
        [HALF_FREE, waiting("2", **WHOLE)],
        NO_WAITS,
    )
    assert hours(found["start"])[1] == pytest.approx(50)
    assert "maintenance" in found["summary"]


def test_a_machine_of_unknown_size_is_taken_to_be_full_while_jobs_wait(plan):
    queue = [HALF_FREE, waiting("2", **WHOLE | {"cpus": 32})]
    assert hours(plan("-p cpu -t 60", {}, queue, NO_WAITS)["start"])[1] == pytest.approx(7)


def test_a_baseline_is_bounded_by_the_simulated_start_which_shows_what_a_shorter_limit_gains(plan, history):
    (model := LastWait(WAIT)).fit(history.examples(WAIT, NOW, 100), history)
    models, queue = (
        MODELS | {"wait": served(model)},
        [running("1", 32, 24, queue="cpu"), waiting("2", **WHOLE)],
    )
    queue[0] |= {"start": NOW - 60, "requested_seconds": 24 * HOUR}
    found = plan(models=models, queue=queue, compare_partitions=False)
    assert not found["little_evidence"]
    assert hours(found["start"])[1] > 2.75
    assert hours(found["alternatives"][0]["start"])[1] == 0
    assert plan(cluster={}, models=models, queue=queue)["little_evidence"]


def test_stale_data_is_said_and_no_start_is_in_the_past(plan):
    found = plan(as_of=NOW + 3 * DAY)
    assert found["stale"]
    assert "data ends 3 d before" in found["notes"][0]
    assert hours(found["start"], NOW + 3 * DAY) == pytest.approx([2.4, 4, 5.6])
    assert not plan(as_of=NOW + HOUR)["stale"]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("#PBS -q cpu -l walltime=24:00:00", ["#PBS -q short", "#PBS -l walltime=4:00:00"]),
        ("#BSUB -q cpu -W 24:00", ["#BSUB -q short", "#BSUB -W 4:00"]),
    ],
)
def test_directives_are_those_of_the_scripts_scheduler(plan, script, expected):
    assert plan(script)["alternatives"][0]["directives"] == expected


def test_the_command_line_overrides_the_script(plan):
    assert plan("-p cpu -n 2", sbatch_options="--ntasks=65")["status"] == "never"
    assert plan("#!/bin/sh", sbatch_options="--mem=lots")["notes"][-1].startswith("the command line: 'lots'")


EXTREME_JOBS = st.fixed_dictionaries(
    {},
    optional=dict.fromkeys(
        ("nodes", "cpus", "gpus", "requested_seconds", "requested_memory_bytes"),
        st.sampled_from([0, 1e-9, 1, 1e18]),
    )
    | dict.fromkeys(("submit", "eligible"), st.sampled_from([0, LAST_MOMENT]))
    | dict.fromkeys(
        ("user", "queue", "gpu_type", "qos"), st.sampled_from([",", " ", "*", "cpu,gone", "'\n"])
    ),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(EXTREME_JOBS, st.sampled_from([0, NOW, LAST_MOMENT]), st.booleans(), st.booleans())
def test_every_valid_job_gets_an_ordered_answer(plan, job, as_of, is_described, is_simulated):
    cluster = CLUSTER | {"reservations": [MAINTENANCE], "limits": [{"cpus": 8}]} if is_described else {}
    site = {"queue": [HALF_FREE, waiting("2", **WHOLE)], "models": NO_WAITS} if is_simulated else {}
    found = plan("#!/bin/sh", cluster, job=job, as_of=as_of, **site)
    json.dumps(found, allow_nan=False)
    assert found["summary"]
    for each in found, *found["compared"]:
        assert bool(each["start"]) == (each["status"] == "planned")
        if each["start"]:
            start, end = hours(each["start"], as_of), hours(each["end"], as_of)
            assert 0 <= start[0] <= start[1] <= start[2] <= end[2]
