"""A cap on what each user may run at once, and the caps that a log suggests."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from jobcast.forecasting.sizing import cpu_noun
from jobcast.jobs import Floats, Rows, column_array
from jobcast.settings.forecast import Cluster
from jobcast.simulation.workload import LimitKind, Limits, Workload

Counted = Literal["jobs", "cpus", "gpus"]
UNITS: dict[Counted, str] = {"jobs": "jobs", "cpus": "CPUs", "gpus": "GPUs"}
# Sites make exceptions, and change their caps. But a cap that more starts than this broke was no cap.
_MOST_OVER = 0.05
_COMMONEST = 2


@dataclass(frozen=True)
class UserCap:
    """A job that is over the cap by itself counts as the whole cap, so that it still runs.

    With `in_nodes`, the user typed it as a number of nodes, which the simulator counts as CPUs.
    """

    counted: Counted
    most: int
    in_nodes: bool = False

    def __str__(self) -> str:
        return self.on(Cluster())

    def on(self, cluster: Cluster) -> str:
        return f"{in_words(self.most, self.counted, cluster)} per user"

    def added_to(self, workload: Workload, ran: pd.DataFrame) -> Workload:
        users, used = _users(ran), np.minimum(amounts_used(workload, ran, self.counted), self.most)
        count = int(users.max()) + 1

        def widened(limits: Limits, rows: Rows | slice) -> Limits:
            return Limits(
                np.append(limits.allowances, np.full(count, float(self.most))),
                np.column_stack([limits.ids, len(limits.allowances) + users[rows]]),
                np.column_stack([limits.amounts, used[rows]]),
                [*limits.kinds, *[LimitKind("user", self.counted)] * count],
            )

        others = workload.alternatives
        others = others and replace(others, limits=widened(others.limits, others.rows))
        return replace(workload, limits=widened(workload.limits, slice(None)), alternatives=others)


def in_words(count: int, counted: Counted, cluster: Cluster) -> str:
    unit = f"{cpu_noun(cluster)}s" if counted == "cpus" else UNITS[counted]
    return f"{count:,} {unit.removesuffix('s') if count == 1 else unit}"


def amounts_used(workload: Workload, ran: pd.DataFrame, counted: Counted) -> Floats:
    """Nothing for a job with no user."""
    amounts = {"jobs": 1.0, "cpus": workload.jobs["cpus"], "gpus": np.nan_to_num(column_array(ran, "gpus"))}
    return np.where(ran["user"].notna(), amounts[counted], 0.0)


def likely_caps(workload: Workload, ran: pd.DataFrame, counted: Counted) -> list[UserCap]:
    """Of the highest levels that users reached with a start: the lowest, the highest and the commonest."""
    used, starts = amounts_used(workload, ran, counted), column_array(ran, "start")
    # Each user's changes sum to nothing, so one running sum serves all users.
    order = np.lexsort((np.append(starts + workload.jobs["runtime"], starts), np.tile(_users(ran), 2)))
    changes = np.append(-used, used)[order]
    reached = np.round(changes.cumsum()[changes > 0])
    if not len(reached):
        return []
    lowest = max(np.quantile(reached, 1 - _MOST_OVER, method="higher"), 1)
    levels, counts = np.unique(reached[reached >= lowest], return_counts=True)
    commonest = levels[np.argsort(-counts, kind="stable")[:_COMMONEST]]
    likely = {lowest, *commonest, *np.quantile(reached, [0.99, 1], method="higher")}
    return [UserCap(counted, int(most)) for most in sorted(likely) if most >= 1]


def _users(ran: pd.DataFrame) -> Rows:
    users: Rows = pd.factorize(ran["user"])[0] + 1
    return users
