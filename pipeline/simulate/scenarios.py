"""A log's jobs on one version of its cluster: as described, as fitted, or with a what-if."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Mask, column_array, queues_in_force
from jobcast.pipeline.simulate.caps import UserCap, amounts_used
from jobcast.pipeline.simulate.fitting import Fit
from jobcast.pipeline.simulate.gains import perturbed_waits
from jobcast.pipeline.simulate.reshaping import in_pieces, narrowed, oversize, pieces_under
from jobcast.pipeline.simulate.what_ifs import Resize, TimeLimit, WhatIf
from jobcast.settings.forecast import Cluster
from jobcast.simulation.schedules import logged_workload
from jobcast.simulation.workload import Policy, Records, Workload


@dataclass(frozen=True)
class Runs:
    """`waits` has a row for each run, and a column for each job of `workload`. `starts` are of the exact run.

    A job that runs in pieces has the waits of them all, and the start of the first.
    """

    workload: Workload
    waits: Floats
    starts: Floats


class Scenario:
    """`requests` is the workload on the unchanged cluster. `notes` say what the what-if does to jobs."""

    def __init__(self, ran: pd.DataFrame, fit: Fit, requests: Workload, what_if: WhatIf = ()) -> None:
        self._ran, self._fit, self._caps = ran, fit, [each for each in what_if if isinstance(each, UserCap)]
        self._limits_seconds = np.full(len(ran), np.inf)
        self._replaced = [old for old in fit.caps if old.counted in {new.counted for new in self._caps}]
        labels = [self._change(change, requests) for change in what_if]
        self.label, self.notes = ", ".join(labels) or None, list[str]()
        self._too_large = np.zeros(len(ran), dtype=bool)
        if what_if:
            changed = logged_workload(ran, self._fit.cluster, requests.jobs["estimate"])
            times = oversize(changed)
            self._too_large = (times > 1) & np.isfinite(times) & (oversize(requests) <= 1)
            self.notes = [f"{self.label}: {note}" for note in self._effects(changed, what_if)]

    def workload(self, estimates_seconds: Floats, io_shares: Floats | float = 0) -> Workload:
        """A row for each job."""
        workload = logged_workload(self._ran, self._fit.cluster, estimates_seconds, io_shares)
        if self._too_large.any():
            workload = narrowed(workload, self._too_large)
        return replace(self._fit, caps=(*self._fit.caps, *self._caps)).with_rules(workload, self._ran)

    def run(self, workload: Workload, policy: Policy, runs: int) -> Runs:
        count = len(workload.jobs)
        pieces, last_rows, ran_before = workload, np.arange(count), np.zeros(count)
        if np.isfinite(self._limits_seconds).any():
            submits = column_array(self._ran, "submit")
            pieces, last_rows, ran_before = in_pieces(workload, self._limits_seconds, submits)
        waits = perturbed_waits(self._fit.with_outages(pieces), policy, runs)
        starts = workload.jobs["release"] + waits[0, :count]
        return Runs(
            replace(workload, jobs=_as_asked(workload, pieces)), waits[:, last_rows] - ran_before, starts
        )

    def _change(self, change: Resize | TimeLimit | UserCap, requests: Workload) -> str:
        cluster = self._fit.cluster
        if isinstance(change, UserCap):
            self._fit = self._fit.without_cap(change.counted)
            cluster, label = _without_general_cap(cluster, change), change.on(cluster)
        elif isinstance(change, Resize):
            cluster, label = change.applied(cluster)
        else:
            cluster, label = change.applied(cluster, set(queues_in_force(self._ran).dropna().unique()))
            bound = self._bound_by(change, requests)
            self._limits_seconds[bound] = np.minimum(self._limits_seconds[bound], change.seconds)
        self._fit = replace(self._fit, cluster=cluster)
        return label

    def _bound_by(self, limit: TimeLimit, requests: Workload) -> Mask:
        cluster = self._fit.cluster
        bound: Mask = ~self._ran["qos"].isin(cluster.qos_over_max_seconds).to_numpy()
        if limit.queue is None:
            return bound
        queues = queues_in_force(self._ran)
        inside = (queues == limit.queue).to_numpy()
        # Slurm's partitions that share nodes are one pool, under the name of one of them. Each has its own limit.
        if limit.queue in cluster.partitions and limit.queue not in cluster.sizes:
            inside = inside | (requests.jobs["partition"] == [*cluster.partitions].index(limit.queue))
        return bound & inside

    def _effects(self, changed: Workload, what_if: WhatIf) -> list[str]:
        notes, jobs = [], f"of {len(self._ran):,} jobs"
        if count := self._too_large.sum():
            notes.append(f"{count:,} {jobs} no longer fit. They run narrower, and that much longer.")
        if any(isinstance(change, TimeLimit) for change in what_if):
            pieces = pieces_under(narrowed(changed, self._too_large), self._limits_seconds)
            if asking := (changed.jobs["request"] > self._limits_seconds).sum():
                notes.append(
                    f"{asking:,} {jobs} ask for more or for no limit, and get this one. "
                    f"{(pieces > 1).sum():,} of them need more. "
                    "Those restart from a checkpoint at no cost, and all their waits count."
                )
            else:
                notes.append(
                    "no job asks for more. A log cannot show the longer jobs that users would submit."
                )
        notes += [
            f"it replaces the fitted cap of {cap.on(self._fit.cluster)}. If your site has no such cap, add --no-fit."
            for cap in self._replaced
        ]
        for cap in self._caps:
            used = amounts_used(changed, self._ran, cap.counted)
            if not used.any():
                notes.append("the cap holds no job back, since none has both a user and such a need.")
            elif count := (used > cap.most).sum():
                notes.append(
                    f"{count:,} {jobs} are over the cap by themselves. Each runs as its user's only one."
                )
        return notes


def _as_asked(workload: Workload, pieces: Workload) -> Records:
    """The whole jobs, with the estimates that the scheduler first saw."""
    jobs = workload.jobs.copy()
    jobs["estimate"] = pieces.jobs["estimate"][: len(jobs)]
    return jobs


def _without_general_cap(cluster: Cluster, cap: UserCap) -> Cluster:
    """The what-if takes the place of a cap of its kind on every user. Those of single users and queues stay."""
    limits = [
        limit.model_copy(update={cap.counted: None})
        if limit.per == "user" and not (limit.user or limit.account or limit.qos or limit.queue)
        else limit
        for limit in cluster.limits
    ]
    return cluster.model_copy(update={"limits": limits})
