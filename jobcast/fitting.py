"""Whether a job is too large for a partition. Both are given by the fields of `PartitionSize`."""

from collections.abc import Mapping
from math import inf
from typing import Any

from jobcast.settings.forecast import Cluster

Size = Mapping[str, float]

TOTAL_COLUMNS = ("nodes", "cpus", "gpus", "requested_seconds", "qos")


def total_needs(job: Mapping[str, Any], cluster: Cluster) -> dict[str, float]:
    """What the job needs of a partition as a whole, by its `TOTAL_COLUMNS`. What is unknown is left out."""
    needs = {field: job[field] for field in ("nodes", "cpus", "gpus")}
    if job["qos"] not in cluster.qos_over_max_seconds:
        needs["max_seconds"] = job["requested_seconds"]
    return {field: need for field, need in needs.items() if need}


def excess_of(needs: Size, size: Size) -> list[str]:
    """The fields in which the job is too large. Too many CPUs in all are not named again for one node."""
    over = [field for field, need in needs.items() if need > size.get(field, inf)]
    return [field for field in over if not (field.startswith("node_") and field[len("node_") :] in over)]
