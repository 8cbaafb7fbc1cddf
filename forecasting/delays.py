"""The waiting that the simulator cannot explain, learned from the site's latest jobs.

A real scheduler has rules that no log shows: fair share, hours kept for small jobs, other users' jobs that
were never logged. So the latest jobs are simulated, and a job that really waited longer is taken to have been
held for the difference. Queued jobs are then held as similar jobs were. Where the simulator is right, none is.
"""

import numpy as np
import pandas as pd

from jobcast.forecasting.neighbours import Neighbours
from jobcast.forecasting.outliers import ARRAY_TASKS, task_numbers
from jobcast.jobs import Floats, Submissions, column_array, is_queued, runtime_seconds, with_values_in_force
from jobcast.settings.forecast import Cluster
from jobcast.simulation.engine import simulate
from jobcast.simulation.schedules import logged_workload
from jobcast.simulation.workload import Policy

LOOKED_BACK = 3_000
PENALTIES = {"user": 1.0, "queue": 2.0, "cpus": 1.0, "requested_seconds": 1.0}


class Delays:
    """`seconds` is how long each of the latest jobs was held, by its label in `past`."""

    def __init__(self, past: pd.DataFrame, moment: float, cluster: Cluster, policy: Policy) -> None:
        ran = past["start"].notna() & past["end"].notna()
        recent = past[ran | is_queued(past)]
        first = recent["submit"][recent["start"].notna()].iloc[-LOOKED_BACK:].min()
        recent = recent[~(recent["end"] <= first)]
        recent = recent[task_numbers(recent) < ARRAY_TASKS]
        start = column_array(recent, "start")
        # A job that has not ended runs until now, and one that has not started for as long as it asked.
        scheduled = with_values_in_force(recent).assign(end=recent["end"].fillna(moment))
        unstarted_seconds = scheduled["requested_seconds"].fillna(3600)
        runtimes = np.where(np.isnan(start), unstarted_seconds, runtime_seconds(scheduled))
        workload = logged_workload(scheduled, cluster, runtimes)
        jobs = workload.jobs
        jobs["estimate"] = np.where(np.isfinite(jobs["request"]), jobs["request"], jobs["estimate"])
        jobs["start"] = np.where(start <= first, start, np.nan)
        explained = simulate(workload, policy, runtimes[None])[0]
        learned = np.flatnonzero(start > first)
        learned = learned[np.argsort(start[learned], kind="stable")]
        self._waits = np.maximum(start - jobs["release"], 0)[learned]
        self._holds = np.fmin(np.fmax(start - explained, 0)[learned], self._waits)
        self._neighbours = Neighbours(recent.take(learned), start[learned], PENALTIES, LOOKED_BACK)
        self.seconds = pd.Series(self._holds, recent.index[learned])

    def draw(self, jobs: Submissions, moment: float, waited_seconds: Floats, levels: Floats) -> Floats:
        """How much longer each job is held, at `levels` of the similar jobs that waited as long as it has.

        `waited_seconds` is NaN for a job that is running.
        """
        held = np.zeros(levels.shape)
        waiting = np.flatnonzero(np.isfinite(waited_seconds) & self._holds.any())
        as_of = np.full(len(waiting), moment + 1)
        for place, rows, weights in self._neighbours.nearest(jobs.take(waiting), as_of):
            job = waiting[place]
            waited, waits = waited_seconds[job], self._waits[rows]
            weights = weights * np.minimum((waits + 1) / (waited + 1), 1) ** 4
            # A similar job that waited less says only that this one is held too, for a time of the same order.
            left = np.where(waits > waited, waits - waited, waited / 2)
            left *= self._holds[rows] / np.maximum(waits, 1)
            order = np.argsort(left, kind="stable")
            reached = weights[order].cumsum()
            held[:, job] = left[order[np.searchsorted(reached, levels[:, job] * reached[-1])]]
        return held
