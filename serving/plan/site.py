"""A site at the moment of a plan, and when jobs that are not yet in its queue would start."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jobcast.forecasting.choices import Choices
from jobcast.forecasting.room import Room
from jobcast.forecasting.starts import Waits, start_quantiles
from jobcast.home import Home
from jobcast.jobs import Floats, Submissions
from jobcast.models.families import WAIT_BASELINES
from jobcast.prediction import LEVELS
from jobcast.serving.answers import wait_queries
from jobcast.serving.champions import SiteState
from jobcast.serving.partitions import site_partitions
from jobcast.serving.plan import words
from jobcast.serving.plan.line import Line, full_cluster, line_at, simulated_waits, unstarted
from jobcast.serving.plan.places import Columns, Places
from jobcast.serving.plan.running import running_at
from jobcast.serving.plan.schemas import PlanRequest, Status
from jobcast.serving.seen import latest_event, stale_since
from jobcast.simulation.cluster import pooled, without_todays_state
from jobcast.simulation.workload import POLICIES
from jobcast.steps import Steps
from jobcast.targets import RUNTIME, WAIT

# The size of a cluster of which nothing is known. It holds up no job.
_BOUNDLESS_CPUS = 10**12
_LIKELY = (LEVELS >= 0.1) & (LEVELS <= 0.9)
_MEDIAN = np.searchsorted(LEVELS, 0.5)
# What the model of waits is given at a time. It bounds the length of a step.
_BATCH_JOBS = 8


@dataclass(frozen=True)
class Start:
    """`seconds` are from now until the job starts, at each of `LEVELS`. Only a `planned` job has them."""

    status: Status
    seconds: Floats | None = None
    reason: str | None = None
    little_evidence: bool = False
    meets_reservation: bool = False


class SiteNow:
    """Jobs are submitted at `moment`. If the site's data is `stale`, they meet the queue of when that ends."""

    def __init__(self, home: Home, request: PlanRequest, state: SiteState) -> None:
        settings, self._history, now = home.settings.site(request.site), state.history, time.time()
        self.moment = float(math.ceil(now)) if request.as_of is None else request.as_of
        self.timezone = settings.timezone or (state.info.timezone if state.info else None)
        since = stale_since(home, request.site, state.history, self.moment)
        self.stale, self.seen = since is not None, self.moment if since is None else since + 1
        self._is_past = request.as_of is not None and request.as_of < latest_event(state.history)
        self._has_later_models = self._is_past and request.models_as_of is None

        partitions = site_partitions(home, request.site, state.history, state.info)
        self.places, cluster = Places(partitions, self.seen), partitions.cluster
        self._is_sized = bool(cluster.partitions or partitions.capacity_cpus)
        if not cluster.partitions:
            cluster = pooled(cluster, partitions.capacity_cpus or _BOUNDLESS_CPUS)
        self.cluster = without_todays_state(cluster) if self._is_past else cluster
        self.champion = state.models.get(WAIT.name)
        self._running = running_at(state.history, self.seen, state.models[RUNTIME.name])
        ends = self.moment + self._running.left_seconds
        self._room = Room(self.cluster, self.moment, self._running.jobs, ends)
        self._policy, self._runtime = POLICIES[settings.forecast.policy], state.models[RUNTIME.name]
        self._reads_queue = self.champion is not None and self.champion.model.name not in WAIT_BASELINES

    @cached_property
    def _line(self) -> Line:
        return line_at(self._history, self.seen, self._runtime, self._is_past)

    def notes(self) -> list[str]:
        notes = [words.stale(self.moment - self.seen)] if self.stale else []
        if self._has_later_models:
            notes.append(words.LATER_MODELS)
        if self.champion is None:
            notes.append(words.NO_MODEL)
        elif not self._reads_queue:
            notes.append(words.by_baseline(self.champion.model.name))
        return notes

    def starts(self, records: Sequence[Columns], eligible: float) -> Steps[list[Start]]:
        """Of jobs that are each alone in being submitted now, and may start from `eligible`."""
        # Without its id, the model cannot take a job for one that is in the queue already.
        unnamed = {"job_id": None, "raw_id": None, "array_id": None, "script": None, "submit": self.seen}
        jobs = Submissions.of_records([{**record, **unnamed} for record in records])
        found = self._misfits(jobs)
        rows = [row for row in range(len(jobs)) if row not in found]
        for first in range(0, len(rows), _BATCH_JOBS):
            yield
            batch = rows[first : first + _BATCH_JOBS]
            found |= zip(batch, (yield from self._timed(jobs.take(np.array(batch)), eligible)), strict=True)
        return [found[row] for row in range(len(jobs))]

    def _misfits(self, jobs: Submissions) -> dict[int, Start]:
        """By the rules of the hourly forecast."""
        choices = Choices.of(unstarted(len(jobs)), jobs, self.cluster, {})
        _, blocked, never = choices.best(np.full(len(jobs), True))
        found = {row: Start("blocked", reason=reason) for row, reason in blocked.items()}
        return found | {row: Start("never", reason=reason) for row, reason in never.items()}

    def _timed(self, jobs: Submissions, eligible: float) -> Steps[list[Start]]:
        waits, doubtful = None, np.full(len(jobs), True)
        if self.champion:
            prediction = self.champion.predict(wait_queries(jobs, self.seen), self._history, False, False)
            waits = Waits(self.champion.model.name, np.full(len(jobs), eligible), prediction)
            is_blind = not (self._reads_queue or self._is_sized) and len(self._line.jobs) > 0
            if prediction.little_evidence is not None and not is_blind and eligible == self.moment:
                doubtful = prediction.little_evidence
        yield
        bounds = np.maximum(self.moment + self._running.within_limits(jobs, self.cluster), eligible)
        yield
        alone = start_quantiles(waits, jobs, self._room, bounds)
        starts = yield from self._behind_the_line(jobs, eligible, alone)
        found = []
        for row, queue in enumerate(jobs.queue):
            reason = self._set_back(alone[row]) or self._set_back(starts[row])
            is_rough = bool(doubtful[row]) or self.places.is_little_known(queue)
            found.append(Start("planned", starts[row] - self.moment, reason, is_rough, reason is not None))
        return found

    def _behind_the_line(self, jobs: Submissions, eligible: float, alone: Floats) -> Steps[Floats]:
        """The starts, none before the simulated one. A model that reads the queue needs that bound only
        after a reservation: the jobs that it holds up do not all fit at its end.
        """
        doubted = np.full(alone.shape, True)
        if self._reads_queue:
            doubted = np.isin(alone, [each.end.timestamp() for each in self.cluster.reservations])
        rows = np.flatnonzero(doubted[:, _MEDIAN])
        if not len(rows) or not len(self._line.jobs):
            return alone
        jobs, running, line, now = jobs.take(rows), self._running, self._line, self.moment
        cluster = self.cluster if self._is_sized else full_cluster(self.cluster, running, line, jobs)
        waits = yield from simulated_waits(jobs, eligible - now, running, line, cluster, self._policy, now)
        simulated, starts = now + np.quantile(waits, LEVELS, axis=0, method="inverted_cdf"), alone.copy()
        later = np.maximum(alone[rows].T, np.where(doubted[rows].T, simulated, 0))
        starts[rows] = self._room.past_reservations(jobs, np.maximum.accumulate(later)).T
        return starts

    def _set_back(self, quantiles: Floats) -> str | None:
        """Of the reservations at whose end the job may well start, the last."""
        reason, likely = None, quantiles[_LIKELY]
        for each in sorted(self.cluster.reservations, key=lambda reservation: reservation.end):
            opens, closes = each.start.timestamp(), each.end.timestamp()
            if closes > self.moment and closes in likely:
                reason = words.set_back(opens - self.moment, closes - self.moment, likely[0] >= closes)
        return reason
