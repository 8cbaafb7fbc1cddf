"""The partitions in which each job of a snapshot may run."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from jobcast.forecasting import reasons
from jobcast.jobs import Mask, Rows, Submissions, column_array
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import choices_of, limits_of, needs_of
from jobcast.simulation.resources import Resources
from jobcast.simulation.workload import Limits, Records, Workload, job_records, partition_records


@dataclass(frozen=True)
class Choices:
    """A row for each partition that a job may run in. `owners` are the jobs, and the reasons are by row."""

    records: Records
    limits: Limits
    resources: Resources
    owners: Rows
    blocked: dict[int, str]
    never: dict[int, str]

    @classmethod
    def of(cls, table: pd.DataFrame, jobs: Submissions, cluster: Cluster, throttles: dict[str, int]) -> Self:
        free = table["start"].isna().to_numpy()
        jobs, owners = choices_of(jobs, cluster, free)
        start, suspended, eligible, allocated = (
            column_array(table, name)[owners]
            for name in ("start", "suspended_seconds", "eligible", "allocated_cpus")
        )
        needs, waiting = needs_of(jobs, cluster), np.isnan(start)
        needs = replace(needs, cpus=np.where(waiting, needs.cpus, np.fmax(needs.cpus, allocated)))
        resources = Resources.of(jobs, needs, cluster, waiting)
        records = job_records(
            len(jobs),
            resources.needs,
            partition=needs.partition,
            cpus=needs.cpus,
            gpus=needs.gpus,
            request=np.where(jobs.requested_seconds > 0, jobs.requested_seconds, np.inf),
            release=np.fmax(jobs.submit, eligible),
            start=start + np.nan_to_num(suspended),
        )
        limits = limits_of(jobs, needs.cpus, cluster, throttles)
        blocked, never = reasons.misfits(jobs, needs, limits, cluster, waiting, np.zeros_like(waiting))
        # A job that fits nowhere, and is in line all the same, has an exemption that only the scheduler knows.
        in_line = table["pending_reason"].isin(reasons.IN_LINE).to_numpy()[owners]
        vouched = in_line & ~np.isin(owners, np.delete(owners, list(never)))
        if vouched.any():
            blocked, never = reasons.misfits(jobs, needs, limits, cluster, waiting, vouched)
        return cls(records, limits, resources, owners, blocked, never)

    def best(self, single: Mask) -> tuple[Workload, dict[int, str], dict[int, str]]:
        """Each job in the partitions that can take it, or in the first of those if it is `single`.

        A job that none can take is `blocked` if that is so in any of them, and else `never` starts.
        """
        obstacle = np.zeros(len(self.owners), dtype=np.int64)
        obstacle[list(self.blocked)], obstacle[list(self.never)] = 1, 2
        order = np.lexsort((obstacle, self.owners))
        owners, is_first = self.owners[order], np.diff(self.owners[order], prepend=-1) > 0
        kept = order[is_first | ((obstacle[order] == 0) & ~single[owners])]
        first = dict(zip(order[is_first].tolist(), owners[is_first].tolist(), strict=True))
        blocked, never = (
            {first[row]: why for row, why in by_row.items() if row in first}
            for by_row in (self.blocked, self.never)
        )
        placed = Workload.of_choices(
            self.records[kept], partition_records([]), self.limits.take(kept), self.owners[kept]
        )
        return placed, blocked, never
