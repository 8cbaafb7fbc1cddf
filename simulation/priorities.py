"""Gives a workload the cluster's priority by age and fair share."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Rows, column_array, cores, is_running
from jobcast.settings.forecast import Cluster, FairShare
from jobcast.simulation.workload import OWNER, PRIORITY_STEP, Priorities, Records, Workload

# Usage that never decays is taken to decay this slowly.
_LONGEST_HALF_LIFE_SECONDS = 365 * 86_400.0
_TINY = 1e-9
_NAMES = ["account", "user"]


def with_priorities(
    workload: Workload, jobs: pd.DataFrame, cluster: Cluster, past: pd.DataFrame | None = None
) -> Workload:
    """`jobs` are the workload's rows. An owner whose factor is not stated has the usage of its `past` jobs."""
    given = cluster.priority
    if not (given.age_weight or given.fair_share_weight):
        return workload
    half_life = given.half_life_seconds or _LONGEST_HALF_LIFE_SECONDS
    past = past if past is not None and given.fair_share_weight else jobs[:0]
    numbers, matches = _owners(pd.concat([jobs[_NAMES], past[_NAMES]]), given.fair_shares)
    owners = np.zeros(len(matches), OWNER)
    owners["entitled_cpus"] = _shares(matches) * cluster.cpus
    used = np.bincount(numbers[len(jobs) :], _loads(past, workload.begin, half_life), len(owners))
    factors = np.maximum(np.array([match.factor for match in matches], dtype=np.float64), _TINY)
    owners["load_cpus"] = np.where(np.isnan(factors), used, -np.log2(factors) * owners["entitled_cpus"])
    records = workload.jobs.copy()
    records["owner"] = numbers[: len(jobs)]
    priorities = Priorities(
        given.age_weight, given.max_age_seconds, given.fair_share_weight, half_life, owners
    )
    return replace(workload, jobs=records, priorities=priorities)


def from_live_priorities(workload: Workload, jobs: pd.DataFrame, queued: int) -> Workload:
    """The first `queued` jobs begin with the `priority` that the scheduler gave them.

    What age and fair share do not explain of it stays with the job. Any other job gets as much as its owner's
    jobs in the same queue and QOS have, or else as its owner's, its queue's or everyone's.
    """
    if workload.priorities is None:
        return workload
    records, follower = workload.jobs.copy(), workload.dependencies[:, 0]
    # As in Slurm, a job does not age while it waits for another.
    records["since"] = records["release"]
    records["since"][follower[follower >= 0]] = np.inf
    live = np.where(np.arange(len(jobs)) < queued, column_array(jobs, "priority"), np.nan)
    # A running job keeps the priority that it started with.
    gained = _gains(records, workload.priorities, np.fmin(records["start"], workload.begin))
    own = pd.Series(live - gained)
    # A held job's priority is 0, which says nothing of its owner's.
    telling = own.where((live != 0) & (np.isfinite(records["release"]) | np.isfinite(records["start"])))
    place = [pd.factorize(jobs[name])[0] for name in ("queue", "qos")]
    for keys in ([records["owner"], *place], [records["owner"]], place, [np.zeros(len(own))]):
        own = own.fillna(telling.groupby(keys).transform("median"))
    records["priority"] = own.fillna(0)
    return replace(workload, jobs=records)


def opening_order(workload: Workload) -> Rows:
    """The rows by their priority when the workload begins."""
    if workload.priorities is None:
        return np.arange(len(workload.jobs))
    priorities = workload.jobs["priority"] + _gains(workload.jobs, workload.priorities, workload.begin)
    return np.argsort(-np.round(priorities / PRIORITY_STEP), kind="stable")


def _gains(jobs: Records, rules: Priorities, moment: Floats | float) -> Floats:
    ages = np.clip((moment - jobs["since"]) / rules.max_age_seconds, 0, 1)
    factors = 0.5 ** (rules.owners["load_cpus"] / rules.owners["entitled_cpus"])
    gains: Floats = rules.age_weight * ages + rules.fair_share_weight * factors[jobs["owner"]]
    return gains


def _owners(names: pd.DataFrame, stated: list[FairShare]) -> tuple[Rows, list[FairShare]]:
    """Each job's owner, and what is stated of each owner. Owner 0 is nobody, and has the reservations.

    The jobs that match one entry have one owner. Of the others, each user in each account is one.
    """
    (accounts, account_names), (users, user_names) = (pd.factorize(names[name].fillna("")) for name in _NAMES)
    codes, pairs = pd.factorize(accounts * len(user_names) + users)
    entries = {(entry.account, entry.user): entry for entry in stated}
    numbers: dict[tuple[str | None, str | None], int] = {}
    matches, of_pairs = [FairShare(share=0)], []
    for account, user in zip(
        account_names[pairs // max(len(user_names), 1)],
        user_names[pairs % max(len(user_names), 1)],
        strict=True,
    ):
        keys = (account, user), (None, user), (account, None)
        key = next((key for key in keys if key in entries), keys[0])
        if key not in numbers:
            numbers[key] = len(matches)
            matches.append(entries.get(key) or entries.get((None, None)) or FairShare())
        of_pairs.append(numbers[key])
    return np.array(of_pairs, dtype=np.int64)[codes], matches


def _shares(matches: list[FairShare]) -> Floats:
    """Owners with no stated share divide what is left. If nothing is, each has the smallest stated share."""
    shares = np.array([match.share for match in matches], dtype=np.float64)
    unstated, left = np.isnan(shares), 1 - np.nansum(shares)
    shares[unstated] = left / max(unstated.sum(), 1) if left > _TINY else shares[shares > 0].min()
    return np.maximum(shares, _TINY)


def _loads(past: pd.DataFrame, moment: float, half_life_seconds: float) -> Floats:
    """What each job adds to its owner's load at `moment`."""
    times = column_array(past, "start"), np.where(is_running(past), moment, column_array(past, "end"))
    start, end = (0.5 ** (np.maximum(moment - time, 0) / half_life_seconds) for time in times)
    loads: Floats = np.fmax(np.fmax(cores(past), 1) * (end - start), 0)
    return loads
