import json

import pytest

from jobcast.features.history import History
from jobcast.ingest.scripts.directives import script_request
from jobcast.jobs import SUBMISSION_COLUMNS, job_table
from jobcast.serving.partitions import Partitions
from jobcast.settings.forecast import Cluster
from jobcast.targets import GIB
from support.command import jobcast_here
from support.queues import HOUR, finished, waiting
from support.sites import store

NODES = {"gpus": 0, "node_cpus": 16, "node_gpus": 0, "node_memory_bytes": 16 * GIB}
DESCRIBED = {
    "partitions": {"cpu": {"cpus": 48, "queues": ["short"]}, "gpu": {"cpus": 32, "gpus": 2}},
    "sizes": {
        "cpu": NODES | {"nodes": 3, "cpus": 48, "max_seconds": 24 * HOUR},
        "short": NODES | {"nodes": 1, "cpus": 16, "max_seconds": 2 * HOUR},
    },
    "qos_over_max_seconds": ["long"],
}
LOG = job_table(
    [
        finished("1", 9 * HOUR, cpus=8, nodes=2, queue="cpu,big", allocated_queue="cpu"),
        finished("2", 9 * HOUR, cpus=4, nodes=1, gpus=2, queue="gpu", requested_memory_bytes=GIB),
        waiting("3", cpus=500, queue="cpu"),
    ]
)


def warnings(job, cluster=None, capacity_cpus=None, log=LOG, script=None):
    partitions = Partitions(Cluster.model_validate(cluster or {}), capacity_cpus, History(log))
    return " ".join(partitions.warnings(dict.fromkeys(SUBMISSION_COLUMNS) | job, script))


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ({"queue": "cpus"}, "There is no partition 'cpus'. The site has: cpu, gpu, short."),
        ({"queue": "cpu,bgi"}, "There is no partition 'bgi'."),
        ({"queue": "short", "cpus": 17}, "asks for 17 CPUs, and the most is 16 CPUs."),
        ({"queue": "short", "nodes": 2}, "asks for 2 nodes, and the most is 1 node."),
        ({"queue": "short", "requested_seconds": 3 * HOUR}, "asks for 3 h, and the most is 2 h."),
        ({"queue": "cpu", "nodes": 1, "gpus": 1}, "asks for 1 GPU, and the most is 0 GPUs."),
        ({"queue": "cpu", "nodes": 2, "cpus": 33}, "asks for 17 CPUs on one node"),
        ({"queue": "cpu", "nodes": 2, "requested_memory_bytes": 40 * GIB}, "asks for 20 GiB on one node"),
        ({"queue": "gpu", "gpus": 3}, "asks for 3 GPUs, and the most is 2 GPUs."),
        ({"cpus": 49}, "No partition is large enough for this job, which asks for 49 CPUs."),
    ],
)
def test_a_job_that_cannot_run_is_told_why(job, expected):
    assert expected in warnings(job, DESCRIBED)


@pytest.mark.parametrize(
    "job",
    [
        {},
        {"gpus": 2},
        {"queue": "cpu", "nodes": 3, "cpus": 48, "requested_memory_bytes": 48 * GIB},
        {"queue": "cpu", "cpus": 40, "requested_memory_bytes": 40 * GIB},
        {"queue": "short", "requested_seconds": 3 * HOUR, "qos": "long"},
    ],
)
def test_a_job_that_fits_gets_no_warning(job):
    assert warnings(job, DESCRIBED) == ""


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--mem=20G", "20 GiB on one node"),
        ("--gres=gpu:3", "3 GPUs on one node"),
        ("--mem-per-cpu=5G --gpus=3", None),
    ],
)
def test_a_request_for_each_node_is_checked_with_no_number_of_nodes(options, expected):
    script = script_request(f"#SBATCH -p gpu -n 4 {options}", "job.sh")
    found = warnings(script.columns, {"sizes": {"gpu": NODES | {"gpus": 8, "node_gpus": 2}}}, script=script)
    assert expected in found if expected else not found


def test_with_no_description_the_log_tells_what_is_known():
    assert "'bgi' is unknown: no job in the site's log used it. The log has: big, cpu, gpu." in warnings(
        {"queue": "bgi"}
    )
    assert "may be too small: the job asks for 9 CPUs" in warnings({"queue": "cpu", "cpus": 9})
    assert "may be too small: the job asks for 1 GPU" in warnings({"queue": "cpu", "gpus": 1})
    assert "is too small" in warnings({"queue": "cpu", "cpus": 101}, capacity_cpus=100)
    assert warnings({"queue": "cpu", "cpus": 8, "requested_seconds": HOUR}) == ""
    assert warnings({"queue": "big", "cpus": 999}) == ""


@pytest.mark.parametrize("log", [job_table([]), job_table([finished("1", HOUR)])])
def test_a_log_that_names_no_queue_tells_nothing(log):
    assert warnings({"queue": "any", "cpus": 999}, log=log) == ""


def test_predict_shows_warnings_and_notes_in_text_and_in_json(new_home, tmp_path):
    store(home := new_home(), "s", LOG)
    (home.folder("sites", "s") / "cluster.json").write_text(json.dumps(DESCRIBED))
    (script := tmp_path / "job.sh").write_text("#!/bin/sh\n#SBATCH -p short -t 5:00:00\n#SBATCH --mem=lots\n")
    answer = json.loads(jobcast_here("predict", script, "--site", "s", "--json", home=home).stdout)
    (warning,), (note,) = answer["warnings"], answer["notes"]
    assert "'short' is too small" in warning
    assert "job.sh, line 3" in note
    printed = jobcast_here("predict", script, "--site", "s", home=home).stdout
    assert warning in printed
    assert note in printed
