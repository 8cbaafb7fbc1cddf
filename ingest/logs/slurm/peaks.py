"""The most memory that a job's steps can have held at one moment, in all and on one node.

Slurm keeps each task's peak but not when it came, so steps that ran at the same time are taken to have
peaked together. No result is below the true peak of what was measured.
"""

from collections import defaultdict

import numpy as np
import pandas as pd

from jobcast.ingest.logs.slurm.hostlists import hosts
from jobcast.jobs import Floats, Rows

# Past this, a job's steps are all taken to share a node, which is quick and still an upper bound.
_MOST_PLACEMENTS = 1_000_000


def most_on_one_node(
    total: Floats, largest: Floats, least: Floats, tasks: Floats, most_tasks: Floats
) -> Floats:
    """Of one step, given its tasks' total, largest and least peak, and the most tasks that a node can have had."""
    least = np.where(least * tasks <= total, least, 0)
    without_the_rest = total - np.nan_to_num((tasks - most_tasks) * least)
    return np.where(
        np.isnan(total), np.nan, np.fmax(np.fmin(without_the_rest, most_tasks * largest), largest)
    )


def peak_at_once(groups: Rows, start: Floats, end: Floats, amounts: Floats, count: int) -> Floats:
    """For each of `count` groups, the largest sum of the amounts whose times overlap.

    Times are in whole seconds, so what ends in the second in which another starts came before it.
    """
    changes, owners = np.concatenate([amounts, -amounts]), np.tile(groups, 2)
    order = np.lexsort((changes, np.concatenate([start, np.maximum(end, start + 0.5)]), owners))
    peaks = np.zeros(count)
    np.maximum.at(peaks, owners[order], pd.Series(changes[order]).groupby(owners[order]).cumsum().to_numpy())
    return peaks


def peak_by_node(steps: pd.DataFrame, count: int) -> Floats:
    """The fullest node's peak for each of `count` jobs.

    `steps` has each step's `job`, `start`, `end` and `on_node` bytes, and its `nodelist` where it ran on
    only some of its job's nodes.
    """
    jobs = steps["job"].to_numpy()
    apart = np.bincount(jobs, steps["nodelist"].notna(), count)[jobs] > 1
    rows, groups, owners = np.flatnonzero(~apart).tolist(), jobs[~apart].tolist(), list(range(count))
    by_job = defaultdict(list)
    for row, job, nodelist in zip(
        np.flatnonzero(apart).tolist(), jobs[apart].tolist(), steps["nodelist"][apart].fillna(""), strict=True
    ):
        by_job[job].append((row, hosts(nodelist)))
    for job, placed in by_job.items():
        for sharing in _sharing_a_node(placed):
            rows += sharing
            groups += [len(owners)] * len(sharing)
            owners.append(job)
    start, end, amounts = (steps[name].to_numpy()[rows] for name in ("start", "end", "on_node"))
    peaks = np.zeros(count)
    np.maximum.at(peaks, owners, peak_at_once(np.array(groups, np.int64), start, end, amounts, len(owners)))
    return peaks


def _sharing_a_node(placed: list[tuple[int, frozenset[str]]]) -> list[list[int]]:
    """The sets of steps that met on some node. A step with no known nodes may have been on any."""
    anywhere = [row for row, nodes in placed if not nodes]
    if not 0 < sum(len(nodes) for _, nodes in placed) * (1 + len(anywhere)) <= _MOST_PLACEMENTS:
        return [[row for row, _ in placed]]
    on_node = defaultdict(list)
    for row, nodes in placed:
        for node in nodes:
            on_node[node].append(row)
    return [[*rows, *anywhere] for rows in set(map(tuple, on_node.values()))]
