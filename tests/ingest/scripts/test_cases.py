"""Ordinary scripts through the command, and the same requests through the readers of logs."""

import json
from pathlib import Path

import pytest

from jobcast.ingest.scripts.directives import read_directives
from support.command import jobcast_here
from support.inputs import GIB, T0, has, lsf, pbs, read, sacct
from support.sites import by_user, steady_jobs, store

FIXTURES = Path(__file__).parents[2] / "fixtures" / "scripts"
TIME, MEMORY = "requested_seconds", "requested_memory_bytes"

# What each script asks for, and a word of its note if it has one.
CASES = {
    "d-cpus-per-gpu.sh": ({"cpus": 16, "gpus": 2, MEMORY: 32 * GIB}, None),
    "d-lsf-bare-mem.sh": ({MEMORY: None}, "lsf_memory_unit"),
    "d-lsf-attached.sh": ({MEMORY: None}, "lsf_memory_unit"),
    "d-implied-nodes.sh": ({"nodes": 4, "cpus": 32, "gpus": 8, MEMORY: 40 * GIB}, None),
    "d-pbs-cray.sh": ({"cpus": 48}, None),
    "d-pbs-gpus.sh": ({"cpus": 4, "gpus": 1}, None),
    "d-lsf-gpus.sh": ({"gpus": 2}, None),
    "d-lsf-gpus-per-host.sh": ({"nodes": 2, "gpus": 4}, None),
    "d-abbreviated.sh": ({"cpus": 48, "name": "dock", "gpus": 1, "workdir": "/scratch/a"}, None),
    "d-oar-space.sh": ({"gpus": 1, TIME: 36_000}, None),
    "d-gpumem.sh": ({"gpus": 1}, None),
    "d-zero-time.sh": ({TIME: None}, None),
    "d-comment-attached.sh": ({"cpus": 16}, None),
    "d-comment-only.sh": ({TIME: 1800}, None),
    "d-maxmem.sh": ({MEMORY: None, TIME: 1800}, "MaxMemPerNode"),
    "d-ppn-all.sh": ({"cpus": None, "nodes": 1, TIME: 3600}, "ppn=all"),
}


@pytest.fixture(scope="module")
def sites(new_home):
    home = new_home('[sites.in-mb.ingest]\nlsf_memory_unit = "MB"\n')
    for site in ("s", "in-mb"):
        store(home, site, steady_jobs(0, 10, by_user))
    return home


def predicted(home, name, site="s"):
    return json.loads(jobcast_here("predict", FIXTURES / name, "--site", site, "--json", home=home).stdout)


@pytest.mark.parametrize("name", CASES)
def test_predict_reads_the_script(sites, name):
    expected, noted = CASES[name]
    answer = predicted(sites, name)
    has(answer["job"], **expected)
    assert [noted in note and f"{name}, line 2" in note for note in answer["notes"]] == (
        [True] if noted else []
    )


@pytest.mark.parametrize(("name", "mib"), [("d-lsf-bare-mem.sh", 8), ("d-lsf-attached.sh", 32_000)])
def test_predict_takes_the_sites_unit_for_lsf(sites, name, mib):
    answer = predicted(sites, name, "in-mb")
    assert answer["job"][MEMORY] == mib * 2**20
    assert answer["notes"] == []


def agree(directive, log, *columns, unit=None):
    asked, logged = read_directives(directive, "job.sh", unit), read(log, lsf_memory_unit=unit).job
    assert {name: logged.get(name) for name in columns} == {name: asked[name] for name in columns}


@pytest.mark.parametrize(
    "resources",
    [
        "nodes=2:ppn=4,pmem=2gb",
        "nodes=2:ppn=4:gpus=2,vmem=28gb",
        "nodes=1:ppn=4,gpus=1,pvmem=1gb",
        "select=2:ncpus=8:ngpus=1:mem=4gb+1:ncpus=1",
        "mppwidth=48,mppnppn=24,mppmem=1gb",
    ],
)
def test_a_pbs_log_agrees_with_the_script(resources):
    listed = {
        f"Resource_List__{name}": value for name, value in (r.split("=", 1) for r in resources.split(","))
    }
    gpus = ["gpus"] if "gpus" in resources else []
    agree(f"#PBS -l {resources}", pbs("E", **listed), "nodes", "cpus", MEMORY, *gpus)


@pytest.mark.parametrize("unit", ["KB", "GB"])
def test_an_lsf_log_agrees_with_the_script(unit):
    requirement = "span[ptile=2] rusage[mem=8:ngpus_physical=2]"
    log = lsf().replace('"work" ""', f'"work" "{requirement}"')
    agree(f'#BSUB -n 3 -R "{requirement}"', log, "nodes", "cpus", "gpus", MEMORY, unit=unit)


def test_an_oar_log_agrees_with_the_script():
    resources = "{type = 'default'}/host=2/gpu=2/core=4,walltime=2:30:0"
    job = {"id": 7, "state": "Waiting", "submissionTime": T0, "wanted_resources": f'-l "{resources}" '}
    agree(f'#OAR -l "{resources}"', json.dumps({"7": job | {"Job_Id": 7}}), "nodes", "cpus", "gpus", TIME)


# What Slurm 24.11 and 26.05 recorded for these options.
@pytest.mark.parametrize(
    ("options", "recorded"),
    [
        ("--gpus=2 --cpus-per-gpu=8 --mem-per-cpu=1G", "cpu=16,mem=16G,node=1,gres/gpu=2"),
        ("--gpus-per-task=1 -n 2 --cpus-per-gpu=4 --mem-per-gpu=1G", "cpu=8,mem=2G,node=1,gres/gpu=2"),
        ("--ntasks=20 --ntasks-per-node=8 --mem=1G", "cpu=20,mem=3G,node=3"),
        ("--ntasks=2 -N 3 --mem=1G", "cpu=2,mem=2G,node=2"),
        ("-w c[1-2] --mem=1G", "cpu=2,mem=2G,node=2"),
    ],
)
def test_a_slurm_log_agrees_with_the_script(options, recorded):
    agree(
        f"#SBATCH {options}",
        sacct({"ReqTRES": recorded}),
        "cpus",
        MEMORY,
        "gpus" if "gpu" in options else "nodes",
    )
