import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.ingest.requests.lsf import lsf_request
from jobcast.ingest.requests.oar import oar_request, oar_walltime
from jobcast.ingest.requests.pbs import RESOURCES, pbs_request
from jobcast.ingest.requests.request import Request
from jobcast.ingest.requests.slurm import gpu_count, slurm_request

GIB = 2**30


def options(text):
    return dict(word.split("=", 1) for word in text.split())


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("", Request(1, 1)),
        ("nodes=2-4 ntasks-per-node=8 cpus-per-task=2 mem=4G", Request(2, 32, None, 8 * GIB)),
        ("ntasks=32 ntasks-per-node=8 mem=10G gres=gpu:2", Request(4, 32, 8, 40 * GIB)),
        ("gpus=2 cpus-per-gpu=8 mem-per-cpu=2G", Request(1, 16, 2, 32 * GIB)),
        ("gpus=8 gpus-per-node=a100:4 mem-per-gpu=1024", Request(2, 2, 8, 8 * GIB, gpu_type="a100")),
        ("ntasks=4 gpus-per-task=2", Request(None, 4, 8)),
        ("gpus=4 gpus-per-task=1 cpus-per-task=3", Request(None, 12, 4)),
        ("ntasks=2 nodes=3", Request(2, 2)),
        ("nodes=1-3 ntasks=24 ntasks-per-node=8", Request(3, 24)),
        ("gres=gpu:2 cpus-per-gpu=2 ntasks=8", Request(None, 8, 2)),
        ("gpus=a100", Request(1, 1, 1, gpu_type="a100")),
        ("gpus=2 ntasks-per-gpu=3", Request(None, 6, 2)),
        ("nodes=3 gpus-per-socket=1 sockets-per-node=2", Request(3, 3, 6)),
        ("ntasks=2 tres-per-task=cpu=4,gres/gpu=1", Request(None, 8, 2)),
        ("gres=gpu:1,gpumem:20G mem=0", Request(1, 1, 1)),
        ("mem=MaxMemPerNode", Request(1, 1, unreadable=("mem",))),
        ("gres=gpu:$N", Request(1, 1, unreadable=("gres",))),
        ("ntasks=many mem-per-cpu=1G", Request(unreadable=("ntasks",))),
    ],
)
def test_slurm(given, expected):
    assert slurm_request(options(given)) == expected


@pytest.mark.parametrize(
    ("text", "count"),
    [
        *(("gpu", 1), ("gpu:a100", 1), ("gres:gpu:4", 4), ("gres/gpu:1g.5gb:3", 3), ("gpu:2(IDX:0-1)", 2)),
        ("gres/gpu=2K", 2048),
        *(("gres/gpu:a=1,gres/gpu:b=2", 3), ("gres/gpu:a=1,gres/gpu=1", 1), ("gres/gpumem=9,gpuutil=3", 0)),
    ],
)
def test_gpus_in_a_list(text, count):
    assert gpu_count(text) == count


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("", Request(cpus=1)),
        ("select=2:ncpus=8:mem=4gb:ngpus=1+1", Request(3, 17, 2, 8 * GIB)),
        ("select=2 ncpus=72 mem=8gb ngpus=0 nodect=2", Request(2, 72, 0, 8 * GIB)),
        ("nodes=2:ppn=4:gpus=1+n7:ppn=2 ncpus=1", Request(3, 10, 2)),
        ("nodes=2:ppn=4 pmem=2gb vmem=99gb", Request(2, 8, None, 16 * GIB)),
        ("nodes=1:ppn=4#shared vmem=28gb gpus=1", Request(1, 4, 1, 28 * GIB)),
        ("procs=6 pvmem=1gb", Request(None, 6, None, 6 * GIB)),
        ("nodect=2:ppn=3", Request(2, 6)),
        ("size=48", Request(cpus=48)),
        ("mppwidth=48", Request(cpus=48)),
        ("mppwidth=8 mppdepth=6 mppnppn=4 mppmem=1gb nodect=1 ncpus=1", Request(2, 48, None, 8 * GIB)),
        ("select=$N:ncpus=4", Request(unreadable=("select",))),
        ("nodes=1:ppn=all pmem=1gb", Request(1, unreadable=("nodes",))),
    ],
)
def test_pbs(given, expected):
    assert pbs_request(options(given)) == expected


@pytest.mark.parametrize(
    ("given", "unit", "expected"),
    [
        ({"-R": "rusage[mem=8]"}, None, Request(cpus=1)),
        ({"-R": "select[mem>9] rusage[mem=8:duration=5]"}, "GB", Request(None, 1, None, 8 * GIB)),
        ({"-M": "2048"}, "MB", Request(None, 1, None, 2 * GIB)),
        ({"-n": "4,8", "-R": "rusage[mem=2GB/task] span[hosts=1]"}, None, Request(1, 4, None, 8 * GIB)),
        (
            {"-n": "8", "-R": "span[ptile=4] rusage[mem=1G/host]", "-gpu": "num=2"},
            None,
            Request(2, 8, 4, 2 * GIB),
        ),
        ({"-n": "8", "-gpu": "num=1/task:mode=shared"}, None, Request(None, 8, 8)),
        ({"-n": "4", "-R": "rusage[ngpus_excl_p=2]"}, None, Request(None, 4, 2)),
        ({"-nnodes": "3", "-gpu": "-"}, None, Request(3, 1, 3)),
        ({"-gpu": "num=$N", "-R": "span[ptile='!']"}, None, Request(cpus=1, unreadable=("-gpu",))),
        ({"-M": "lots"}, None, Request(cpus=1, unreadable=("-M",))),
    ],
)
def test_lsf(given, unit, expected):
    assert lsf_request(given, unit) == expected


@pytest.mark.parametrize(
    ("given", "expected", "walltime"),
    [
        ("{mem>4}/nodes=2/core=6,walltime=2:30", Request(2, 12), "2:30"),
        ("/nodes=1/gpudevice=1, walltime=10", Request(1, None, 1), "10"),
        ("/switch=2/host=3/gpu=2/core=4", Request(6, 48, 12), None),
        ("{a='x'}/host=1/core=2+{a='y'}/host=2/core=1+{type='matlab'}/resource_id=9", Request(3, 4), None),
        ("host=BEST/core=1", Request(), None),
        ("core=1.5", Request(unreadable=("-l",)), None),
    ],
)
def test_oar(given, expected, walltime):
    assert oar_request(given) == expected
    assert oar_walltime(given) == walltime


_PIECES = "0 7 1e999 nan -3 G gpu ppn= ncpus= mem= num= core= rusage[ ptile= /task : , + = ²"
_VALUES = st.lists(st.sampled_from(_PIECES.split()), max_size=5).map("".join)
_SLURM = "nodes ntasks ntasks-per-node gres gpus gpus-per-task cpus-per-gpu mem mem-per-gpu tres-per-task"


@given(st.dictionaries(st.sampled_from([*_SLURM.split(), *RESOURCES, "-n", "-R", "-gpu", "-M"]), _VALUES))
def test_any_values_give_amounts_or_unknowns(given):
    for request in (
        *(slurm_request(given), pbs_request(given), lsf_request(given, "KB")),
        oar_request("".join(given.values())),
    ):
        amounts = request.nodes, request.cpus, request.gpus, request.memory_bytes
        assert all(amount is None or amount >= 0 for amount in amounts)
        assert request.gpu_type is None or (request.gpu_type and request.gpus > 0)
