"""Says when a job names a partition that is unknown, or too small for it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jobcast.errors import InputError, JobcastError
from jobcast.features.history import History, derived, derived_by_row
from jobcast.fitting import Size, excess_of, total_needs
from jobcast.home import Home
from jobcast.ingest.scripts.directives import ScriptRequest
from jobcast.jobs import Floats, Rows, Texts
from jobcast.settings.forecast import Cluster
from jobcast.settings.sizes import PartitionSize
from jobcast.store.sites import SiteInfo
from jobcast.units import format_bytes, format_duration

MOST_NAMES_SHOWN = 20
_ANY_QUEUE = "*"
# How to write an amount of each field of `PartitionSize`.
_WORDS: Mapping[str, Any] = {
    "nodes": lambda count: _counted(count, "node"),
    "cpus": lambda count: _counted(count, "CPU"),
    "gpus": lambda count: _counted(count, "GPU"),
    "max_seconds": format_duration,
    "node_cpus": lambda count: _counted(count, "CPU") + " on one node",
    "node_gpus": lambda count: _counted(count, "GPU") + " on one node",
    "node_memory_bytes": lambda count: format_bytes(count) + " on one node",
}
_LOGGED = ["nodes", "cpus", "gpus", "max_seconds", "node_memory_bytes"]


@dataclass(frozen=True)
class Partitions:
    """A site's partitions: from its cluster's description as far as that goes, and otherwise from its log."""

    cluster: Cluster
    capacity_cpus: int | None
    history: History

    def warnings(self, job: Mapping[str, Any], script: ScriptRequest | None = None) -> list[str]:
        """`job` has the submission columns, with None for unknown."""
        if names := queue_names(job["queue"]):
            return [line for name in names for line in self._about(name, job, script)]
        # The default partition is not known, so a job that names none is fine if any can hold it.
        needs = self.needs(job, script)
        lacks = [_lacks(job, needs, size) for size in self.described.values()]
        if lacks and all(lacks):
            closest = min(lacks, key=len)
            return [f"No partition is large enough for this job, which asks for {' and '.join(closest)}."]
        return []

    def refusal(self, name: str, job: Mapping[str, Any], script: ScriptRequest | None) -> str | None:
        """Why the job surely cannot run there."""
        size = self.described.get(name, self.described.get(_ANY_QUEUE))
        if size is None:
            return f"There is no partition {name!r}. The site has: {_names(self.described)}."
        if lacks := _lacks(job, self.needs(job, script), size):
            return (
                f"Partition {name!r} is too small: the job asks for {' and '.join(lacks)}, "
                f"and the most is {' and '.join(lacks.values())}."
            )
        return None

    def _about(self, name: str, job: Mapping[str, Any], script: ScriptRequest | None) -> Iterator[str]:
        if refusal := self.refusal(name, job, script):
            yield refusal
        elif name not in self.described:
            needs, size = self.needs(job, script), self.described[_ANY_QUEUE]
            yield from self._from_log(
                name, {field: need for field, need in needs.items() if field not in size}
            )

    def _from_log(self, name: str, needs: Size) -> Iterator[str]:
        logged = largest_jobs(self.history)
        job = "job" if self.history.is_whole else "recent job"
        if logged and name not in logged:
            yield f"Partition {name!r} is unknown: no {job} in the site's log used it. The log has: {_names(logged)}."
        elif excess := excess_of(needs, logged.get(name, {})):
            yield (
                f"Partition {name!r} may be too small: the job asks for {_listed(needs, excess)}, "
                f"and no {job} that ran there had more than {_listed(logged[name], excess)}."
            )

    @cached_property
    def described(self) -> dict[str, dict[str, Any]]:
        """A pool's size stands in for each of its partitions that has no size of its own."""
        sizes: dict[str, PartitionSize] = {}
        for name, pool in self.cluster.partitions.items():
            nodes = pool.cpus // pool.whole_node_cpus or None if pool.whole_node_cpus else None
            shared = pool.model_dump(include={"cpus", "gpus", "max_seconds", "node_memory_bytes"})
            size = PartitionSize(nodes=nodes, gpu_types=pool.gpu_types or None, **shared)
            sizes |= dict.fromkeys([name, *pool.queues], size)
        sizes = (sizes | self.cluster.sizes) or {_ANY_QUEUE: PartitionSize(cpus=self.capacity_cpus or None)}
        return {name: size.model_dump(exclude_none=True) for name, size in sizes.items()}

    def needs(self, job: Mapping[str, Any], script: ScriptRequest | None) -> Size:
        needs: dict[str, Any] = total_needs(job, self.cluster)
        # With no number of nodes, the scheduler may spread the job as thinly as it likes.
        if nodes := job["nodes"]:
            totals = {"cpus": job["cpus"], "gpus": job["gpus"], "memory_bytes": job["requested_memory_bytes"]}
            needs |= {f"node_{field}": np.ceil(total / nodes) for field, total in totals.items() if total}
        elif script:
            # But every node must have what --mem and --gres ask for.
            needs["node_gpus"] = script.node_gpus
            if script.memory_per == "node":
                needs["node_memory_bytes"] = job["requested_memory_bytes"]
        return {field: need for field, need in needs.items() if need}


def site_partitions(home: Home, site: str, history: History, info: SiteInfo | None) -> Partitions:
    settings = home.settings.site(site)
    try:
        cluster = settings.forecast.cluster or home.scheduler_cluster(site) or Cluster()
    except (InputError, OSError) as error:  # Not the request's fault, and its path is not for clients.
        raise JobcastError(str(error)) from None
    return Partitions(cluster, settings.capacity_cpus or (info.capacity_cpus if info else None), history)


def queue_names(listed: str | None) -> list[str]:
    """Of a list such as `cpu,short`."""
    names = dict.fromkeys(filter(None, map(str.strip, (listed or "").split(","))))
    return list(names)[:MOST_NAMES_SHOWN]


def _lacks(job: Mapping[str, Any], needs: Size, size: Mapping[str, Any]) -> dict[str, str]:
    """In words: each thing that the job asks too much of, and the most that there is."""
    lacks = {_WORDS[field](needs[field]): _WORDS[field](size[field]) for field in excess_of(needs, size)}
    kind, types = (job["gpu_type"] or "").lower(), size.get("gpu_types")
    if kind and types is not None and not lacks:
        most = {name.lower(): count for name, count in types.items()}.get(kind, 0)
        if (asked := job["gpus"] or 1) > most:
            return {f"{_counted(asked, 'GPU')} of the type {kind[:60]!r}": f"{most:,}"}
    return lacks


@derived_by_row
def queue_hashes(history: History) -> Rows:
    """Of the partition in which each job ran, or else the one that it asked for."""
    allocated = history.hashes("allocated_queue")
    return np.where(allocated == hash(""), history.hashes("queue"), allocated)


@derived_by_row
def _amounts(history: History) -> Floats:
    """A column for each of `_LOGGED`."""
    jobs = history.jobs
    with np.errstate(divide="ignore", invalid="ignore"):
        node_memory = np.ceil(jobs.requested_memory_bytes / jobs.nodes)
    return np.column_stack([jobs.nodes, history.cores(), jobs.gpus, jobs.requested_seconds, node_memory])


def _named(history: History, column: str) -> dict[int, str]:
    """Each text of a column, by its hash."""
    first = np.flatnonzero(~pd.Series(history.hashes(column)).duplicated())
    texts: Texts = history.column(column)[first]
    return {hash(text): text for text in texts if text}


@derived
def largest_jobs(history: History) -> dict[str, Size]:
    """For each queue that the log names, the most that a job which started there had of each thing."""
    queues, started = queue_hashes(history), np.isfinite(history.start)
    largest = pd.DataFrame(_amounts(history)[started], columns=_LOGGED).groupby(queues[started]).max()
    # Where the log counts GPUs at all, a job with no count had none.
    if np.isfinite(history.jobs.gpus).any():
        largest["gpus"] = largest["gpus"].fillna(0)
    rows = dict(zip(largest.index.tolist(), largest.to_numpy().tolist(), strict=True))
    return {
        name: {
            field: most
            for field, most in zip(_LOGGED, rows.get(hash(name), ()), strict=False)
            if not np.isnan(most)
        }
        for listed in (_named(history, "queue") | _named(history, "allocated_queue")).values()
        for name in listed.split(",")
    }


def _listed(size: Size, fields: list[str]) -> str:
    return " and ".join(_WORDS[field](size[field]) for field in fields)


def _counted(count: float, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,.0f} {thing}s"


def _names(sizes: Mapping[str, Size]) -> str:
    names = sorted(sizes)
    return ", ".join(names[:MOST_NAMES_SHOWN] + (["..."] if len(names) > MOST_NAMES_SHOWN else []))
