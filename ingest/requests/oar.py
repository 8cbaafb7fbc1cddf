"""OAR's hierarchies of resources, such as `{memory>4}/nodes=2/core=6,walltime=2:30`."""

import math
import re

from jobcast.ingest.requests.request import Request, Resources

_NODES = ("nodes", "node", "host", "network_address")
_CORES = ("core", "thread", "resource_id")
_GPUS = ("gpu", "gpudevice")


def oar_request(resources: str) -> Request:
    """`resources` is one value of `-l`. If it cannot be read, `unreadable` has `-l`."""
    given = Resources({"-l": resources})

    def total(names: tuple[str, ...]) -> float | None:
        return given.read("-l", lambda text: _total(text, names))

    return given.request(total(_NODES), total(_CORES), total(_GPUS), None)


def oar_walltime(resources: str) -> str | None:
    found = re.search(r"\bwalltime\s*=\s*([^\s,/\"]*)", _without_conditions(resources))
    return found[1] if found else None


def _total(resources: str, names: tuple[str, ...]) -> float | None:
    """Each level counts for every unit of the level above. Groups that are joined by `+` add up."""
    # Licences and the like are groups of another type.
    ours = re.sub(r"\{\s*type\s*=\s*'(?!default')[^{}]*+\}[^+,]*", "", resources)
    totals = []
    for group in _without_conditions(ours).split("+"):
        levels = [level for level in re.findall(r"\b(\w+)\s*=\s*([^\s,/]*)", group) if level[0] != "walltime"]
        depth = max((place for place, (name, _) in enumerate(levels, 1) if name in names), default=0)
        counts = [count for _, count in levels[:depth]]
        # ALL and BEST depend on the cluster. So do the cores of a whole node, but it may well have no GPU.
        if any(count.isalpha() for count in counts) or (levels and not depth and names != _GPUS):
            return None
        if depth:
            totals.append(math.prod(map(int, counts)))
    return sum(totals) if totals else None


def _without_conditions(resources: str) -> str:
    return re.sub(r"\{[^{}]*+\}", "", resources)
