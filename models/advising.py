"""The advice that goes with a prediction. The service gives it, and a training scores it."""

from dataclasses import dataclass

import numpy as np

from jobcast.advice import LIMITS, with_evidence
from jobcast.features.history import History, Queries, derived, derived_by_row
from jobcast.jobs import Floats, Mask, Rows, Submissions
from jobcast.prediction import Prediction
from jobcast.recent import stable_order
from jobcast.targets import RUNTIME, TARGETS, Target

NODE_MEMORY = TARGETS["mem_max_node"]
# A scheduler samples memory, by default every 30 s, and so misses short spikes.
HEADROOM = 1.25
# A job this short may end before its first sample.
UNSAMPLED_SECONDS = 60
# A job that ran out of memory is taken to need this many times what it had.
OUT_OF_MEMORY_FACTOR = 2
SIMILAR_JOBS = 10
# A job that ended in one of these ways may have been far from its peak.
CUT_SHORT = ("failed", "cancelled", "preempted", "node_fail", "requeued")


@dataclass(frozen=True)
class Advice:
    """`limit` is NaN where there is no advice. It and `requested` are in the same unit."""

    limit: Floats
    requested: Floats
    may_exceed_request: Mask


@dataclass(frozen=True)
class MemoryUnits:
    """What each job asks memory for, such as CPUs: how many it has in all, and the fewest on any of its nodes."""

    total: Floats
    on_a_node: Floats


def advise(target: Target, prediction: Prediction, queries: Queries, history: History, risk: float) -> Advice:
    """For a target of `LIMITS`: a time limit, or the memory of each node."""
    if target is RUNTIME:
        requested = queries.jobs.requested_seconds
        limit = LIMITS[target.name].advise(prediction, requested, risk)
        return Advice(limit, requested, _may_exceed(prediction, requested, risk))
    nodes = MemoryUnits(_nodes(queries.jobs), np.ones(len(queries)))
    return advise_memory(prediction, queries, history, risk, nodes)


def advise_memory(
    prediction: Prediction, queries: Queries, history: History, risk: float, units: MemoryUnits
) -> Advice:
    """The memory to ask for each unit, so that even the node with the fewest units holds the highest peak.

    It is never under what the user's similar jobs needed, whatever the model says. It is over the request only
    if the latest of them ran out of memory with as much as this job asks for.
    """
    jobs, rule = queries.jobs, LIMITS[NODE_MEMORY.name]
    requested = jobs.requested_memory_bytes / units.total
    one_node = (jobs.nodes == 1) | (np.fmax(_nodes(jobs), jobs.cpus) == 1)
    seen, too_little = _similar_jobs_needs(queries, history)
    needed = np.maximum(prediction.quantile(1 - risk), seen) * HEADROOM / units.on_a_node
    with np.errstate(divide="ignore", invalid="ignore"):
        shortfall = np.where(requested > 0, too_little / _node_request(jobs), np.nan)
    # The peak of a job on several nodes may be an upper bound far above the truth: no reason to ask for more.
    bound = np.where(one_node & np.isfinite(needed), needed, 0)
    raised = np.maximum(OUT_OF_MEMORY_FACTOR * shortfall * requested, bound)
    limit = np.where(shortfall >= 1, rule.above(raised), rule.lowered(needed, requested))
    exceeds = one_node & _may_exceed(prediction, jobs.requested_memory_bytes, risk)
    limit = with_evidence(prediction, limit)
    return Advice(limit, requested, exceeds | (limit > requested))


def _may_exceed(prediction: Prediction, requested: Floats, risk: float) -> Mask:
    return (requested > 0) & (with_evidence(prediction, prediction.quantile(1 - risk)) >= requested)


def _nodes(jobs: Submissions) -> Floats:
    """A job that names no number of nodes may be packed into one."""
    nodes: Floats = np.fmax(jobs.nodes, 1)
    return nodes


def _node_request(jobs: Submissions) -> Floats:
    return np.where(jobs.requested_memory_bytes > 0, jobs.requested_memory_bytes / _nodes(jobs), np.nan)


def _similar_jobs_needs(queries: Queries, history: History) -> tuple[Floats, Floats]:
    """For each job: the most that a node of its similar jobs needed, and the request for each node with which
    the latest job of its name ran out of memory, if it did.

    Similar jobs are the user's latest of the same name, or else with the same memory request. Their needs grow
    in proportion if this job has fewer nodes, or more CPUs on a node. Jobs that were cut short, or were
    too short to be sampled well, can only raise the need: with no other measured, it is infinite.
    """
    past, jobs = _past_needs(history), queries.jobs
    seen, too_little = np.full(len(jobs), np.inf), np.full(len(jobs), np.nan)
    nodes, users = _nodes(jobs), history.user_codes(jobs.user)
    for job in range(len(jobs)):
        own = past.of_user(users[job], queries.as_of[job])
        if len(rows := past.of_name(own, jobs.name[job])):
            too_little[job] = past.too_little[rows[-1]]
        else:
            rows = past.of_request(own, jobs.requested_memory_bytes[job])
        rows = np.union1d(rows[-SIMILAR_JOBS:], rows[past.shows_peak[rows]][-SIMILAR_JOBS:])
        rows = rows[~np.isnan(past.needed[rows])]
        if past.shows_peak[rows].any():
            growth = np.fmax(
                past.nodes[rows] / nodes[job], jobs.cpus[job] / nodes[job] / past.node_cpus[rows]
            )
            seen[job] = (past.needed[rows] * np.maximum(growth, 1)).max()
    return seen, too_little


@derived_by_row
def node_needs(history: History) -> Floats:
    """A row for each job: its nodes, their CPUs, the request that was too little, and what a node needed."""
    jobs, peak = history.jobs, history.amounts(NODE_MEMORY)
    ran_out, whole_job = _ran_out(history), history.amounts(TARGETS["mem_max"])
    # The scheduler may spread a job over more nodes than it asks for, and pack the next one into fewer.
    nodes = np.fmax(_nodes(jobs), whole_job / np.where(peak > 0, peak, np.nan))
    node_cpus = np.where(jobs.cpus > 0, jobs.cpus / nodes, np.nan)
    too_little = np.where(ran_out, _node_request(jobs), np.nan)
    was_sampled = (history.amounts(RUNTIME) > UNSAMPLED_SECONDS) | np.isfinite(whole_job)
    measured = np.where(np.isnan(peak) & was_sampled, np.inf, peak)
    # The last sample before a job is killed says little: only its request tells how much was too little.
    more = np.where(np.isnan(too_little), np.inf, np.fmax(peak, too_little))
    needed = np.where(ran_out, OUT_OF_MEMORY_FACTOR * more, measured)
    return np.column_stack([nodes, node_cpus, too_little, needed])


@derived_by_row
def _ran_out(history: History) -> Mask:
    ran_out: Mask = (history.state == "out_of_memory") & np.isfinite(history.end)
    return ran_out


@derived_by_row
def ran_through(history: History) -> Mask:
    return ~np.isin(history.state, CUT_SHORT)


class _PastNeeds:
    """What a node of each finished job needed: NaN if it was too short to tell, and infinity if it has no bound."""

    def __init__(self, history: History) -> None:
        self.nodes, self.node_cpus, self.too_little, self.needed = node_needs(history).T
        # A short job may have been sampled only as it started, when its shell was all that it held.
        is_long = history.amounts(RUNTIME) > UNSAMPLED_SECONDS
        self.shows_peak = (ran_through(history) & is_long) | _ran_out(history)
        rows = history.by_end()
        rows = rows[(np.isfinite(history.amounts(RUNTIME)) | _ran_out(history))[rows]]
        self._rows = rows[stable_order(history.users()[0][rows])]
        self._users, self._ends = history.users()[0][self._rows], history.end[self._rows]
        self._requests = np.nan_to_num(history.jobs.requested_memory_bytes)
        self._names = history.hashes("name")

    def of_user(self, user: int, before: float) -> Rows:
        """In order of ending. `user` is one of `History.user_codes`."""
        first, stop = np.searchsorted(self._users, (user, user + 1))
        return self._rows[first : first + np.searchsorted(self._ends[first:stop], before)]

    def of_name(self, rows: Rows, name: str) -> Rows:
        named: Rows = rows[self._names[rows] == hash(name)]
        return named

    def of_request(self, rows: Rows, requested_bytes: float) -> Rows:
        """A job with no amount, as with `--mem=0`, resembles only others with none."""
        alike: Rows = rows[self._requests[rows] == np.nan_to_num(requested_bytes)]
        return alike


@derived
def _past_needs(history: History) -> _PastNeeds:
    return _PastNeeds(history)
