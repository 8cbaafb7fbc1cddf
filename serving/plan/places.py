"""The partition that a job would go to, and the others that it could use."""

from collections.abc import Mapping
from math import inf
from typing import Any

from jobcast.fitting import excess_of
from jobcast.ingest.scripts.directives import ScriptRequest
from jobcast.serving.partitions import Partitions, largest_jobs, queue_names
from jobcast.serving.plan.usage import SiteUsage
from jobcast.settings.sizes import PartitionSize

Columns = Mapping[str, Any]

# A model knows little of a partition in which fewer jobs have started.
ENOUGH_JOBS = 10
# A partition that this many accounts use is taken to be open to all.
ENOUGH_OWNERS = 3


class Places:
    def __init__(self, partitions: Partitions, moment: float) -> None:
        self.partitions, self.usage = partitions, SiteUsage(partitions.history, moment)
        self._logged = largest_jobs(partitions.history)
        names = list(partitions.described)
        if "*" in names:  # A pool that takes every queue need not have the name of one.
            names = [*partitions.cluster.sizes, *(name for name in self._logged if self.usage.of(name))]
        self._names = sorted(dict.fromkeys(names), key=lambda name: -len(self.usage.of(name)))

    def size(self, name: str) -> PartitionSize:
        return self.partitions.cluster.sizes.get(name) or PartitionSize()

    def default(self, job: Columns, script: ScriptRequest | None) -> str | None:
        """For a job that names none: the scheduler's default, or else the busiest partition that suits it."""
        if not self._logged and not self.partitions.cluster.sizes:
            return None
        marked = [name for name in self._names if self.size(name).is_default]
        suited = [name for name in self._names if self.takes(name, job, script) and self._suits(name, job)]
        return next(iter(marked or suited or self._names), None)

    def limit_seconds(self, queue: str | None) -> float | None:
        """What a job gets that asks for no time."""
        name = next(iter(queue_names(queue)), "")
        return self.size(name).default_seconds or self.partitions.described.get(name, {}).get("max_seconds")

    def gives_less_time(self, name: str, than: str | None) -> bool:
        """To a job that asks for none. If neither has a known default, the longest limits in the log stand in."""
        new, old = self.limit_seconds(name), self.limit_seconds(than)
        if not new and not old:
            new, old = (self._logged.get(each or "", {}).get("max_seconds") for each in (name, than))
        return (new or inf) < (old or inf)

    def is_little_known(self, queue: str | None) -> bool:
        names = queue_names(queue)
        return bool(self._logged and names) and sum(len(self.usage.of(name)) for name in names) < ENOUGH_JOBS

    def others(self, job: Columns, script: ScriptRequest | None) -> list[str]:
        """Those that suit the job and that its user may use, busiest first. Their sizes are not yet checked."""
        named = queue_names(job["queue"])
        open_ones = [name for name in self._names if self._is_open(name, job) and self._suits(name, job)]
        if not job["gpus"]:
            plain = [name for name in open_ones if not self._is_for_gpus(name)]
            untimed = {**job, "requested_seconds": None}
            if any(self.takes(name, untimed, script) for name in [*plain, *named] if name in self._names):
                open_ones = plain
        return [name for name in open_ones if name not in named]

    def takes(self, name: str, job: Columns, script: ScriptRequest | None) -> bool:
        """By its description, or else because a job as large has run there."""
        if self.partitions.refusal(name, job, script):
            return False
        size, needs = self.partitions.described.get(name), self.partitions.needs(job, script)
        logged = self._logged.get(name, {})
        if size is None and excess_of(needs, logged):
            return False
        if job["gpus"] and job["gpus"] > (size or {}).get("gpus", logged.get("gpus", 0)):
            return False
        if not job["gpu_type"] or (size or {}).get("gpu_types") is not None:
            return True
        usage = self.usage.of(name)
        return any(
            usage.has(column, job["gpu_type"].lower()) for column in ("gpu_type", "allocated_gpu_type")
        )

    def is_surely_open(self, name: str, job: Columns) -> bool:
        usage = self.usage.of(name)
        return bool(self.size(name).is_open) or any(usage.has(key, job[key]) for key in ("user", "account"))

    def _is_open(self, name: str, job: Columns) -> bool:
        size, usage = self.size(name), self.usage.of(name)
        may_be = size.is_open is None and (not usage or usage.owners >= ENOUGH_OWNERS)
        return size.is_up and (self.is_surely_open(name, job) or may_be)

    def _suits(self, name: str, job: Columns) -> bool:
        """A job would start soon in a partition whose jobs are preempted, and might not finish."""
        usage = self.usage.of(name)
        is_for_logins = usage.is_mostly("interactive") and not job["interactive"]
        return not is_for_logins and (bool(job["besteffort"]) or not usage.stops_jobs)

    def _is_for_gpus(self, name: str) -> bool:
        """One with a few GPUs among many nodes is not."""
        size = self.partitions.described.get(name, {})
        if self.usage.of(name).is_mostly("gpus") or size.get("gpus", 0) >= size.get("nodes", 1):
            return True
        return "gpus" not in size and "gpus" not in self._logged.get(name, {}) and "gpu" in name.lower()
