import pytest

from jobcast.errors import InputError
from jobcast.schedulers.slurm.cluster import describe_cluster
from support.inputs import MIB
from support.slurm.commands import slurm_whose

SINFO = """a|n1|8|1000|idle|gpu:V100:1(S:0,1),gpu:a100:1,shard:a100:8
b|n2|8|3000|drained|gpu:a100:2(S:0),tmp:9
c|n3|4|1|idle~|gpu:1
empty||0|0|n/a|(null)
all|n1|8|1000|idle|gpu:V100:1(S:0,1),gpu:a100:1,shard:a100:8
all|n2|8|3000|drained|gpu:a100:2(S:0),tmp:9
"""
MEMORY = {"SelectTypeParameters": "CR_CORE_MEMORY", "DefMemPerCPU": "100"}


def described(folder, config, common="", **own):
    """`common` is what scontrol shows of every partition, and `own` what it shows of some."""
    shown = "".join(f"PartitionName={name} {common} {own.get(name, '')}\n" for name in ("a", "b", "c", "all"))
    slurm_whose(folder, "sinfo", f"printf '{SINFO}'")
    slurm = slurm_whose(folder, "scontrol", f"""case "$*" in *partition) printf '{shown}'; esac""")
    return describe_cluster(slurm, [], config)


def test_no_job_has_its_nodes_to_itself_where_sharing_is_forced(tmp_path):
    own = {"a": "OverSubscribe=FORCE:4", "b": "OverSubscribe=FORCE:1", "c": "OverSubscribe=YES:4"}
    assert described(tmp_path, {}, **own).node_cpus() == {"a": 0, "b": 8, "c": 4, "all": 8}


@pytest.mark.parametrize("shown", ["OverSubscribe=EXCLUSIVE", "OverSubscribe=NO Exclusive=NODE"])
def test_partitions_that_share_nodes_are_one_pool(tmp_path, shown):
    found = described(tmp_path, {}, shown).partitions.values()
    assert [(p.cpus, p.gpus, p.down_cpus, p.down_gpus, p.whole_node_cpus, p.queues) for p in found] == [
        (4, 1, 0, 0, 4, []),
        (16, 4, 8, 2, 8, ["b", "all"]),
    ]
    assert [(p.gpu_types, p.down_gpu_types) for p in found] == [
        ({}, {}),
        ({"a100": 3, "v100": 1}, {"a100": 2}),
    ]


def test_each_partition_of_a_pool_keeps_its_own_limits(tmp_path):
    own = {"a": "MaxTime=01:00:00 Default=YES", "b": "DefaultTime=00:10:00 State=DRAIN DenyAccounts=x"}
    cluster = described(tmp_path, {}, "MaxTime=1-00:00:00 AllowQos=ALL", **own)
    assert cluster.partitions["a"].max_seconds == 86_400
    sizes = [cluster.sizes[name] for name in "ab"]
    assert [(s.max_seconds, s.default_seconds, s.is_default, s.is_up, s.is_open) for s in sizes] == [
        (3600, 3600, True, True, True),
        (86_400, 600, False, False, False),
    ]
    assert [size.gpu_types for size in sizes] == [{"a100": 1, "v100": 1}, {"a100": 2}]


@pytest.mark.parametrize(
    ("config", "shown", "mebibytes"),
    [
        (MEMORY, "SelectTypeParameters=NONE DefMemPerNode=UNLIMITED", [4000, 3000, 3000, 100]),
        (MEMORY, "DefMemPerCPU=50", [4000, 3000, 3000, 50]),
        (MEMORY, "DefMemPerNode=500", [4000, 3000, 3000, 0]),
        (MEMORY, "SelectTypeParameters=CR_CORE", [0, 0, 0, 0]),
        ({"SelectTypeParameters": "CR_CORE", "DefMemPerCPU": "100"}, "", [0, 0, 0, 0]),
        ({"SelectTypeParameters": "CR_CORE"}, "SelectTypeParameters=CR_CORE_MEMORY", [4000, 3000, 3000, 0]),
    ],
)
def test_memory_is_described_only_where_slurm_schedules_it(tmp_path, config, shown, mebibytes):
    partitions = described(tmp_path, config, shown).partitions
    pool = partitions["a"]
    found = (
        pool.memory_bytes,
        pool.down_memory_bytes,
        pool.node_memory_bytes,
        pool.default_memory_per_cpu_bytes,
    )
    assert [(amount or 0) / MIB for amount in found] == mebibytes
    assert partitions["c"].memory_bytes is None


def test_a_pool_has_the_smallest_default_memory_of_its_partitions(tmp_path):
    pool = described(tmp_path, MEMORY, a="Default=YES DefMemPerCPU=900").partitions["a"]
    assert pool.default_memory_per_cpu_bytes == 100 * MIB


def test_a_missing_command_leaves_things_out_but_a_silent_controller_is_an_error(tmp_path):
    slurm = slurm_whose(tmp_path, "scontrol", "true")
    assert describe_cluster(slurm, [], {}).partitions == {}
    slurm_whose(tmp_path, "sinfo", "echo 'Unable to contact slurm controller' >&2; exit 1")
    with pytest.raises(InputError, match="Unable to contact"):
        describe_cluster(slurm, [], {})
