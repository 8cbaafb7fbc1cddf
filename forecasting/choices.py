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
        in_line = table["pending_reason"].isin(reasons.IN_LINE).to_numpy()
        choices = cls._as_asked(table, jobs, cluster, throttles, in_line)
        # The description may have another name for a type of GPU, and a moved job may have been given another.
        doubted = (in_line | table["allocated_queue"].notna().to_numpy()) & (jobs.gpu_type != "")
        doubted[np.delete(choices.owners, list(choices.never))] = False
        if not doubted.any():
            return choices
        untyped = replace(jobs, gpu_type=np.where(doubted, "", jobs.gpu_type))
        return cls._as_asked(table, untyped, cluster, throttles, in_line)

    @classmethod
    def _as_asked(
        cls,
        table: pd.DataFrame,
        jobs: Submissions,
        cluster: Cluster,
        throttles: dict[str, int],
        in_line: Mask,
    ) -> Self:
        jobs, owners = choices_of(jobs, cluster, table["start"].isna().to_numpy())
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
        none = np.zeros_like(waiting)
        blocked, never = reasons.misfits(jobs, needs, limits, cluster, waiting, none, none)
        fits_nowhere = ~np.isin(owners, np.delete(owners, list(never)))
        # Slurm lists the fewest nodes that a job may get, and refuses at submission one that no nodes can hold.
        accepted = fits_nowhere & table["submit"].notna().to_numpy()[owners]
        if accepted.any():
            # One that is in line has an exemption that only the scheduler knows.
            vouched = accepted & in_line[owners]
            blocked, never = reasons.misfits(jobs, needs, limits, cluster, waiting, vouched, accepted)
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
