import pytest

from jobcast.schedulers.slurm.cluster import _members, _partition, _pools

SINFO = """a|n1|8|1000|idle|(null)
b|n2|8|1000|drained|gpu:a100:2(S:0),tmp:9
c|n3|4|1000|idle~|gpu:1
empty||0|0|n/a|(null)
all|n1|8|1000|idle|(null)
all|n2|8|1000|drained|gpu:a100:2(S:0),tmp:9
"""


@pytest.mark.parametrize(
    "shown", [{"OverSubscribe": "EXCLUSIVE"}, {"OverSubscribe": "NO", "Exclusive": "NODE"}]
)
def test_partitions_that_share_nodes_are_one_pool(shown):
    found = [_partition(nodes, [shown], names) for names, nodes in _pools(_members(SINFO))]
    assert [(p.cpus, p.gpus, p.down_cpus, p.down_gpus, p.whole_node_cpus, p.queues) for p in found] == [
        (4, 1, 0, 0, 4, []),
        (16, 2, 8, 2, 8, ["b", "all"]),
    ]
