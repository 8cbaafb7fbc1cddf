"""Why a waiting job cannot start: by what it asks for, and by what the scheduler says of it."""

import re

import numpy as np

from jobcast.jobs import Mask, Submissions
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import UNKNOWN_QUEUE
from jobcast.simulation.workload import Limits, Records

# What schedulers say of a job that is only waiting its turn.
_ITS_TURN = re.compile(
    r"^(|none|priority|resources|scheddefer|prolog|cleaning)$"
    r"|^(?!can never run).*(insufficient|not enough|top job|starving job|higher priority"
    r"|strict sorted order|no available resources|reserved for other job)",
    re.IGNORECASE | re.DOTALL,
)
_AT_A_LIMIT = re.compile(r"^(qos|assoc|max).*(job|cpu|node|gres|gpu)", re.IGNORECASE)
# Slurm says these of a job that it has checked against its partition's limits.
IN_LINE = ("Priority", "Resources")
# Of a job that names several partitions, Slurm may give the reason of one that refuses it.
OF_ONE_PARTITION = ("partitiontimelimit", "partitionnodelimit", "partitionconfig")


def is_ordinary(reason: str, is_limited: bool) -> bool:
    """Whether the job waits only for resources, or for a running limit that the simulator knows."""
    return bool(_ITS_TURN.search(reason) or (is_limited and _AT_A_LIMIT.search(reason)))


def is_maintenance(reason: str) -> bool:
    return "maintenance" in reason.lower()


def passed_on(reason: str) -> str:
    held = re.search("held|hold", reason, re.IGNORECASE)
    return f"It is held ({reason})." if held else f"The scheduler says: {reason}."


def misfits(
    records: Records, jobs: Submissions, limits: Limits, cluster: Cluster, waiting: Mask, exempt: Mask
) -> tuple[dict[int, str], dict[int, str]]:
    """The waiting jobs that do not fit as things stand, and those that never will.

    `exempt` jobs may ask for more time than their partition allows.
    """

    def rows(chosen: Mask, reason: str) -> dict[int, str]:
        return dict.fromkeys(np.flatnonzero(waiting & chosen).tolist(), reason)

    blocked = rows(records["partition"] == UNKNOWN_QUEUE, "Its queue is not in the cluster's description.")
    too_much = (limits.amounts > limits.allowances[limits.ids]).sum(axis=1) > 0
    never = rows(too_much, "It asks for more than a limit on running jobs allows.")
    for number, partition in enumerate(cluster.partitions.values()):
        own = records["partition"] == number
        if partition.max_seconds:
            too_long = (jobs.requested_seconds > partition.max_seconds) & ~exempt
            never |= rows(own & too_long, "It asks for more time than its partition allows.")
        for name, label, has, down in (
            ("cpus", "CPUs", partition.cpus, partition.down_cpus),
            ("gpus", "GPUs", partition.gpus or 0, partition.down_gpus),
        ):
            blocked |= rows(own & (records[name] > max(has - down, 0)), "It needs nodes that are down.")
            never |= rows(own & (records[name] > has), f"It needs more than its partition's {has:,} {label}.")
    return blocked, never
