"""A site at the moment of a plan, and when jobs that are not yet in its queue would start."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from jobcast.forecasting.choices import Choices
from jobcast.forecasting.room import Room
from jobcast.forecasting.starts import Waits, start_quantiles
from jobcast.home import Home
from jobcast.jobs import Floats, Submissions, job_table
from jobcast.models.families import WAIT_BASELINES
from jobcast.prediction import LEVELS
from jobcast.serving.answers import wait_queries
from jobcast.serving.champions import SiteState
from jobcast.serving.partitions import site_partitions
from jobcast.serving.plan import words
from jobcast.serving.plan.places import Columns, Places
from jobcast.serving.plan.running import running_at
from jobcast.serving.plan.schemas import PlanRequest, Status
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import pooled
from jobcast.steps import Steps
from jobcast.targets import RUNTIME, WAIT

# The size of a cluster of which nothing is known. It holds up no job.
_BOUNDLESS_CPUS = 10**12
_LIKELY = (LEVELS >= 0.1) & (LEVELS <= 0.9)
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
        moments = state.history.last_moments()
        latest = float(moments.max(where=moments <= now + 60, initial=0))
        known_until = max(latest, _polled_at(home, request.site))
        self.stale = bool(latest) and self.moment - known_until > 3_600 * settings.forecast.stale_after_hours
        self.seen = known_until + 1 if self.stale else self.moment
        self._is_past = request.as_of is not None and request.as_of < latest
        self._has_later_models = self._is_past and request.models_as_of is None

        partitions = site_partitions(home, request.site, state.history, state.info)
        self.places, cluster = Places(partitions, self.seen), partitions.cluster
        if not cluster.partitions:
            cluster = pooled(cluster, partitions.capacity_cpus or _BOUNDLESS_CPUS)
        self.cluster = _with_all_nodes_up(cluster) if self._is_past else cluster
        self.champion = state.models.get(WAIT.name)
        self._running = running_at(state.history, self.seen, state.models[RUNTIME.name])
        ends = self.moment + self._running.left_seconds
        self._room = Room(self.cluster, self.moment, self._running.jobs, ends)

    def notes(self) -> list[str]:
        notes = [words.stale(self.moment - self.seen)] if self.stale else []
        if self._has_later_models:
            notes.append(words.LATER_MODELS)
        if self.champion is None and not self._running.waiting:
            notes.append(words.NO_MODEL)
        elif self.champion and self.champion.model.name in WAIT_BASELINES:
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
        choices = Choices.of(_unstarted(len(jobs)), jobs, self.cluster, {})
        _, blocked, never = choices.best(np.full(len(jobs), True))
        found = {row: Start("blocked", reason=reason) for row, reason in blocked.items()}
        return found | {row: Start("never", reason=reason) for row, reason in never.items()}

    def _timed(self, jobs: Submissions, eligible: float) -> Steps[list[Start]]:
        waits, doubtful = None, np.full(len(jobs), True)
        if self.champion:
            prediction = self.champion.predict(wait_queries(jobs, self.seen), self._history, False, False)
            waits = Waits(self.champion.model.name, np.full(len(jobs), eligible), prediction)
            is_blind = not waits.reads_queue and self._running.waiting > 0
            if prediction.little_evidence is not None and not is_blind and eligible == self.moment:
                doubtful = prediction.little_evidence
        yield
        bounds = np.maximum(self.moment + self._running.within_limits(jobs, self.cluster), eligible)
        yield
        starts = start_quantiles(waits, jobs, self._room, bounds)
        return [
            self._start(own, bool(doubt) or self.places.is_little_known(queue))
            for own, doubt, queue in zip(starts, doubtful, jobs.queue, strict=True)
        ]

    def _start(self, quantiles: Floats, little_evidence: bool) -> Start:
        reason, likely = None, quantiles[_LIKELY]
        for each in self.cluster.reservations:
            opens, closes = each.start.timestamp(), each.end.timestamp()
            if closes > self.moment and closes in likely:
                reason = words.set_back(opens - self.moment, closes - self.moment, likely[0] >= closes)
        # With no model, what is known is when there is room. That is the start only if no other job waits.
        if self.champion is None and self._running.waiting:
            return Start("unknown", None, f"{words.NO_MODEL}. {reason}" if reason else words.NO_MODEL, True)
        return Start("planned", quantiles - self.moment, reason, little_evidence, reason is not None)


@cache
def _unstarted(count: int) -> pd.DataFrame:
    """Jobs to which nothing has happened yet. Making a job table takes longer than all the rest of a plan."""
    return job_table([{}] * count)


def _polled_at(home: Home, site: str) -> float:
    """A poll writes the cluster's description even when no job has changed."""
    with suppress(OSError):
        return (home.path / "sites" / site / "cluster.json").stat().st_mtime
    return 0


def _with_all_nodes_up(cluster: Cluster) -> Cluster:
    """The description tells which nodes are down today, and not which were."""
    whole = {"down_cpus": 0, "down_gpus": 0, "down_memory_bytes": 0, "down_gpu_types": {}}
    partitions = {name: each.model_copy(update=whole) for name, each in cluster.partitions.items()}
    return cluster.model_copy(update={"partitions": partitions})
