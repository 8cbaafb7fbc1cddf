"""When waiting jobs start: the one rule behind the hourly forecast, the backtest, `when` and `plan`.

An eligible job starts when the `wait` champion says, since that has learned the site's real rules. Each quantile
is moved later only as far as it must be:

- past the moment when the running jobs, the down nodes and the reservations leave room for the job;
- past what a running limit or an array's throttle allows;
- past the work of the jobs that start before it, which a model that has seen few long queues overlooks.

A baseline does not read the queue, so its bound is the simulated start. With no champion that start is the answer.
A job with a dependency or a begin time waits as it does in the simulation, counted from when it is then eligible.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np
import pandas as pd

from jobcast.features.sweeps import sweeps_of
from jobcast.forecasting.draws import draw_levels
from jobcast.forecasting.room import Room
from jobcast.forecasting.snapshot import Situation, Snapshot
from jobcast.holds import NOT_ELIGIBLE
from jobcast.jobs import Floats, Mask, Rows, Submissions, eligible_times, is_waiting, with_values_in_force
from jobcast.models.families import WAIT_BASELINES
from jobcast.prediction import LEVELS, Prediction
from jobcast.simulation.engine import simulate
from jobcast.simulation.resources import NEXT_END
from jobcast.simulation.workload import AMOUNTS, POLICIES

LIMITED_FUTURES = 10


@dataclass(frozen=True)
class Waits:
    """The whole waits that the champion, of this `family`, predicts for jobs that are `eligible` since then."""

    family: str
    eligible: Floats
    prediction: Prediction

    @property
    def reads_queue(self) -> bool:
        return self.family not in WAIT_BASELINES

    def take(self, rows: Rows | Mask | slice) -> "Waits":
        return Waits(self.family, self.eligible[rows], self.prediction.take(rows))


def eligible_rows(queue: pd.DataFrame, moment: float) -> Rows:
    """The places in `queue` of the jobs to ask the champion about."""
    held = queue["pending_reason"].str.contains(NOT_ELIGIBLE.pattern, case=False, na=False).to_numpy()
    return np.flatnonzero(is_waiting(queue) & (eligible_times(queue) <= moment) & ~held)


def start_quantiles(waits: Waits | None, jobs: Submissions, room: Room, bounds: Floats | float = 0) -> Floats:
    """For jobs that are in no simulation: a row for each job and a column for each of `LEVELS`.

    No job starts before its one of `bounds`, such as its begin time.
    """
    earliest = np.maximum(room.first_fits(jobs), bounds)
    return room.past_reservations(jobs, _later_of(waits, earliest, LEVELS)).T


class QueueStarts:
    """`runtimes` and the `simulated` starts have a row for each future and a column for each queued job."""

    def __init__(self, now: Situation, snapshot: Snapshot, runtimes: Floats, simulated: Floats) -> None:
        self._snapshot, self._runtimes, self._simulated = snapshot, runtimes, simulated
        self._jobs = Submissions.of_table(with_values_in_force(now.queue))
        records = snapshot.workload.jobs[: len(now.queue)]
        running, self._releases = np.isfinite(records["start"]), np.maximum(records["release"], now.moment)
        self.room = Room(
            now.cluster, now.moment, self._jobs.take(running), (simulated + runtimes)[:, running]
        )
        self._reopenings = [reservation.end.timestamp() for reservation in now.cluster.reservations]
        self._leaders: dict[int, list[tuple[int, int]]] = defaultdict(list)
        timed = np.isfinite(simulated.sum(axis=0))
        for follower, leader, at_end in snapshot.workload.dependencies.tolist():
            if follower < 0 or timed[follower]:
                self._leaders[follower].append((leader, at_end))
        # The champion knows nothing of reservations, or of components that must start together.
        self._by_model = timed & ~running & (self._releases == now.moment) & (self._jobs.reservation == "")
        self._by_model[[row for row in self._leaders if row >= 0]] = False
        self._by_model[[row for rows in snapshot.components.sets for row in rows]] = False

    def deciding(self, rows: Rows) -> Rows:
        """The jobs whose waits decide the starts of `rows`: themselves, or those that they wait for."""
        found = np.array(
            [row for row in self._with_leaders(rows.tolist()) if self._is_job(row)], dtype=np.int64
        )
        return np.sort(found[self._by_model[found]])

    def joined(
        self, rows: Rows, waits: Waits, rng: np.random.Generator, wanted: Rows | None = None
    ) -> Floats:
        """The starts, given the champion's `waits` for `rows`. With `wanted`, only those columns need be right.

        A job's earliest simulated future gets its earliest start, and so on. So jobs that are late together in
        the simulation stay so, and a start still goes with the runtimes of the jobs ahead.
        """
        if not self._by_model[rows].any():
            return self._simulated
        rows, waits = rows[self._by_model[rows]], waits.take(self._by_model[rows])
        own, (places, shares) = self._past_reservations(rows, self._by_rank(rows, waits, rng)), self._shares
        work = _work_ahead(own, self._runtimes[:, rows], places[rows], shares[rows])
        starts = self._simulated.copy()
        starts[:, rows] = self._past_reservations(rows, np.maximum(own, self.room.moment + work))
        self._follow(starts, list(filter(self._is_job, self._leaders)) if wanted is None else wanted.tolist())
        return self._snapshot.components.together(starts)

    def _by_rank(self, rows: Rows, waits: Waits, rng: np.random.Generator) -> Floats:
        """The levels are spaced so that the p10, p50 and p90 of the futures are exactly those of `waits`."""
        simulated = earliest = self._simulated[:, rows]
        if waits.reads_queue:
            earliest = np.maximum(self.room.first_fits(self._jobs.take(rows)), self._bounds[:, rows])
        count = len(simulated)
        levels = np.minimum(np.arange(1, count + 1), count - 0.5) / count
        order = np.lexsort((draw_levels(self._sweeps[rows], count, rng), simulated), axis=0)
        return np.take_along_axis(_later_of(waits, earliest, levels), np.argsort(order, axis=0), axis=0)

    @cached_property
    def _sweeps(self) -> Rows:
        return sweeps_of(self._jobs)

    @cached_property
    def _shares(self) -> tuple[Rows, Floats]:
        return self.room.shares(self._jobs)

    @cached_property
    def _bounds(self) -> Floats:
        """By future and job, the bounds that come from the rest of the queue and from what the scheduler says."""
        shares = self._shares[1] * self._by_model[:, None]
        in_line = np.broadcast_to(np.arange(len(self._jobs), dtype=np.float64), self._runtimes.shape)
        after_sweep = self.room.moment + _work_ahead(in_line, self._runtimes, self._sweeps, shares)
        return np.fmax(np.fmax(after_sweep, self._within_limits()), self._after_next_end())

    def _within_limits(self) -> Floats | float:
        """Each job's start if only the limits on running jobs held it up. A few futures stand for all."""
        size, workload = len(self._jobs), self._snapshot.with_arrivals(np.zeros(0, dtype=np.int64))
        if not workload.limits.amounts[:size][self._by_model].any():
            return 0
        boundless, simulated = workload.partitions.copy(), self._simulated[:LIMITED_FUTURES]
        for name in AMOUNTS:
            boundless[name] = np.inf
        runtimes, releases = (
            np.tile(workload.jobs[name], (len(simulated), 1)) for name in ("runtime", "release")
        )
        runtimes[:, :size] = self._runtimes[:LIMITED_FUTURES]
        releases[:, :size] = np.where(self._by_model, self._releases, np.nan_to_num(simulated, nan=np.inf))
        limited = simulate(replace(workload, partitions=boundless), POLICIES["easy"], runtimes, releases)
        return np.resize(np.minimum(limited[:, :size], simulated), self._simulated.shape)

    def _after_next_end(self) -> Floats:
        """A job that seems to fit, but that the scheduler says is short of resources, waits for some job to end."""
        records, columns = self._snapshot.workload.jobs[: len(self._jobs)], self._snapshot.resources
        bounds, running = np.zeros(self._simulated.shape), np.isfinite(records["start"])
        if NEXT_END in columns:
            short = (records["resources"][:, columns.index(NEXT_END)] > 0) & ~running
            for number in np.unique(records["partition"][short]):
                own = records["partition"] == number
                ends = self._simulated[:, own & running] + self._runtimes[:, own & running]
                bounds[:, own & short] = ends.min(axis=1, keepdims=True, initial=np.inf)
        return np.minimum(bounds, self._simulated)

    def _past_reservations(self, rows: Rows, starts: Floats) -> Floats:
        """The jobs that a reservation holds up do not all fit at its end. The simulation tells their order."""
        if not self._reopenings:
            return starts
        moved = self.room.past_reservations(self._jobs.take(rows), starts)
        return np.where(np.isin(moved, self._reopenings), np.maximum(moved, self._simulated[:, rows]), moved)

    def _follow(self, starts: Floats, followers: list[int]) -> None:
        """Moves each job that waits for others by as much as the last of those has moved."""
        leaders = self._with_leaders(followers)
        moving = np.array(sorted(row for row in leaders if row >= 0 and leaders[row]), dtype=np.int64)
        if not len(moving):
            return
        earliest = np.minimum(self.room.first_fits(self._jobs.take(moving)), self._simulated[:, moving])
        sorter, barriers = TopologicalSorter(leaders), dict[int, Floats]()
        sorter.prepare()
        while nodes := sorter.get_ready():
            sorter.done(*nodes)
            barriers |= {node: self._freed(node, starts, barriers) for node in nodes if node < 0}
            if len(rows := np.array([row for row in nodes if row >= 0 and leaders[row]], dtype=np.int64)):
                freed = np.stack([self._freed(row, starts, barriers) for row in rows.tolist()], axis=2)
                old, new = np.maximum(freed, self._releases[rows])
                moved = self._simulated[:, rows] + (new - old)
                moved = np.maximum(moved, earliest[:, np.searchsorted(moving, rows)])
                starts[:, rows] = self._past_reservations(rows, moved)

    def _freed(self, node: int, starts: Floats, barriers: dict[int, Floats]) -> Floats:
        """When all that a job or a barrier waits for has happened: in the simulation, and by `starts`."""
        freed = np.full((2, len(starts)), -np.inf)
        for leader, at_end in self._leaders[node]:
            if leader < 0:
                event = barriers[leader]
            elif self._is_job(leader):
                event = np.array([self._simulated[:, leader], starts[:, leader]])
                event += at_end * self._runtimes[:, leader]
            else:
                reservation = self._snapshot.workload.jobs[leader]
                event = reservation["start"] + reservation["runtime"]
            freed = np.maximum(freed, event)
        return freed

    def _with_leaders(self, nodes: list[int]) -> dict[int, list[int]]:
        """These jobs and all that they wait for, however indirectly, each with its own leaders."""
        found: dict[int, list[int]] = {}
        while nodes:
            if (node := nodes.pop()) not in found:
                found[node] = [leader for leader, _ in self._leaders.get(node, ())]
                nodes += found[node]
        return found

    def _is_job(self, node: int) -> bool:
        """Otherwise it is a barrier or a reservation."""
        return 0 <= node < len(self._jobs)


def _later_of(waits: Waits | None, earliest: Floats, levels: Floats) -> Floats:
    """By level and job, the later of the champion's start and the bound, which has a row for each future."""
    places = np.ceil(levels * len(earliest) - 1e-9).astype(np.int64) - 1
    bounds: Floats = np.sort(earliest, axis=0)[places]
    if waits is None:
        return bounds
    return np.maximum(bounds, waits.eligible + waits.prediction.quantile(levels[:, None]))


def _work_ahead(starts: Floats, runtimes: Floats, groups: Rows, shares: Floats) -> Floats:
    """By future and job, the least time that the jobs of its group take that start before it.

    `shares` are of the partition, by job and resource. The longest jobs that fill it may still be running.
    """
    seconds = np.zeros(starts.shape)
    for share in shares.T:
        for group in np.flatnonzero(np.bincount(groups[share > 0], share[share > 0]) > 1):
            own = np.flatnonzero((groups == group) & (share > 0))
            longest = np.argsort(-runtimes[:, own], axis=1)
            filled = np.diff(np.minimum(share[own][longest].cumsum(axis=1), 1), axis=1, prepend=0)
            unfinished = (np.take_along_axis(runtimes[:, own], longest, axis=1) * filled).sum(axis=1)
            order = np.argsort(starts[:, own], axis=1, kind="stable")
            work = np.take_along_axis(runtimes[:, own] * share[own], order, axis=1)
            ahead = np.take_along_axis(work.cumsum(axis=1) - work, np.argsort(order, axis=1), axis=1)
            seconds[:, own] = np.maximum(seconds[:, own], ahead - unfinished[:, None])
    return seconds
