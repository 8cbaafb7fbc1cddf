"""Memory advice, from sacct's text through a training to the option that a script should use."""

import json
import re

import pytest

from jobcast.pipeline.ingest.files import ingest_files
from jobcast.pipeline.training.manual import promote_family
from jobcast.pipeline.training.train import train_site
from jobcast.serving.answers import answer
from jobcast.serving.champions import Champions
from jobcast.serving.schemas import PredictRequest
from jobcast.targets import GIB, MIB
from support.command import jobcast_here
from support.sites import FIRST

HEADER = (
    "JobID|User|JobName|State|Submit|Start|End|ReqCPUS|ReqNodes|ReqMem|NTasks|TRESUsageInTot|TRESUsageInMax"
)
# Each kind: its CPUs, nodes and memory, then for each step its CPUs, nodes and tasks, their sum and the largest.
BATCH = ("batch", 4, 1, 1, "10M", "10M")
KINDS = {
    "ranks": ((4, 2, "128G"), [BATCH, ("0", 4, 2, 4, "13G", "10G")]),
    "steps": ((4, 1, "64G"), [BATCH, *((str(step), 1, 1, 1, "3G", "3G") for step in range(4))]),
    "unseen": ((8, 2, "64G"), [BATCH]),
    "plot": ((4, 1, "64G"), [BATCH]),
}
# Ranks of 10, 1, 1 and 1 GiB, of which a node may hold three; and four steps of 3 GiB at once.
NODE_PEAK = 12 * GIB + 10 * MIB


def sacct(rounds):
    lines = [HEADER]
    for number, name in enumerate([*KINDS] * rounds, 1):
        (cpus, nodes, memory), steps = KINDS[name]
        start = FIRST + 1000 * number
        times = f"COMPLETED|{start}|{start}|{start + 600}"
        lines.append(f"{number}|ada|{name}|{times}|{cpus}|{nodes}|{memory}|||")
        for step, cpus, nodes, tasks, total, largest in steps:
            lines.append(f"{number}.{step}||{step}|{times}|{cpus}|{nodes}||{tasks}|mem={total}|mem={largest}")
    return "\n".join(lines) + "\n"


@pytest.fixture(scope="module")
def home(new_home):
    """The user's last job is a small one, which misleads `last2`."""
    home = new_home('[defaults.training]\ntargets = ["mem_max", "mem_max_node"]\nmodels = ["last2"]')
    (log := home.path / "jobs.sacct").write_text(sacct(rounds=20))
    ingest_files(home, "s", [log])
    train_site(home, "s")
    return home


@pytest.fixture(scope="module")
def ask(home):
    state = Champions(home).state("s")

    def ask(directives, **job):
        jobs = [{"user": "ada", "script": f"#!/bin/sh\n{directives}\n"} | job]
        request = PredictRequest(site="s", jobs=jobs, read_directives=True)
        return answer(home, request, state.models, state.history, state.info)[0]

    return ask


@pytest.mark.parametrize(
    ("directives", "option", "fewest_on_a_node"),
    [
        ("-J ranks -N 2 -n 4 --mem=64G", "--mem", 1),
        ("-J ranks -N 2 -n 4", "--mem", 1),
        ("-J ranks -N 2 -n 4 --mem-per-cpu=32G", "--mem-per-cpu", 1),
        ("-J ranks -N 2 --ntasks-per-node=2 --mem-per-cpu=32G", "--mem-per-cpu", 2),
        ("-J ranks -N 2 -n 4 --gpus=4 --mem-per-gpu=32G", "--mem-per-gpu", 1),
        ("-J steps -N 1 -n 4 --mem=64G", "--mem", 1),
        ("-J steps -N 1 -n 4 --mem-per-cpu=16G", "--mem-per-cpu", 4),
        ("-J steps -n 4 --mem-per-cpu=32G", "--mem-per-cpu", 1),
        ("-J steps -N 1 -n 4 --gres=gpu:2 --mem-per-gpu=32G", "--mem-per-gpu", 2),
    ],
)
def test_the_fullest_node_gets_its_peak_and_headroom_in_the_scripts_form(
    ask, directives, option, fewest_on_a_node
):
    found = ask(f"#SBATCH {directives}")
    advice = found["mem_max_node"]["advice"]
    mebibytes = int(re.fullmatch(rf"{option}=(\d+)M", advice["option"])[1])
    assert mebibytes * MIB * fewest_on_a_node == advice["limit"]
    assert 1.25 * NODE_PEAK <= advice["limit"] <= 2 * NODE_PEAK
    assert "advice" not in found["mem_max"]


@pytest.mark.parametrize(
    ("directives", "job"),
    [
        ("#SBATCH -J unseen -N 2 -n 8 --mem=32G", {}),
        ("#SBATCH -J steps -N 1 -n 4 --mem=16G", {}),
        ("#SBATCH -J steps -N 1 -n 4 --mem=64G", {"user": "newcomer"}),
        ("#SBATCH -J steps -N 1 -n 4 --mem-per-cpu=16G", {"nodes": 2}),
        ("#PBS -N steps -l nodes=1:ppn=4,vmem=64gb", {}),
        ("#PBS -N steps -l nodes=1:ppn=4,pmem=16gb", {}),
    ],
)
def test_there_is_none_where_it_would_be_unsafe_or_save_little(ask, directives, job):
    assert "advice" not in ask(directives, **job)["mem_max_node"]


def test_pbs_on_one_node_is_advised_in_its_own_words(ask):
    advice = ask("#PBS -N steps -l nodes=1:ppn=4,mem=64gb")["mem_max_node"]["advice"]
    assert advice["option"] == f"mem={advice['limit'] / MIB:.0f}mb"


def test_predict_prints_the_option(home, tmp_path):
    (script := tmp_path / "job.sh").write_text("#!/bin/sh\n#SBATCH -J steps -N 1 -n 4 --mem-per-cpu=16G\n")
    arguments = "predict", script, "--site", "s", "--user", "ada"
    option = json.loads(jobcast_here(*arguments, "--json", home=home).stdout)["mem_max_node"]["advice"][
        "option"
    ]
    assert f"Advised memory: {option}, " in jobcast_here(*arguments, home=home).stdout


def test_a_champion_that_repeats_the_request_has_little_evidence(home):
    promote_family(home, "s", "runtime", "request")
    state = Champions(home).state("s")
    request = PredictRequest(site="s", jobs=[{"user": "ada", "requested_seconds": 14_400}])
    (found,) = answer(home, request, state.models, state.history, state.info)
    assert found["runtime"]["model"] == "request"
    assert found["runtime"]["little_evidence"]
    assert not found["runtime"]["may_exceed_request"]
    assert not found["mem_max_node"]["little_evidence"]
