"""Our start times, kept beside Slurm's own from the same moment, and scored on the same jobs."""

import time
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from jobcast.forecast import Forecast
from jobcast.home import Home
from jobcast.jobs import eligible_times, is_waiting
from jobcast.models.wait_scores import NEWLY_ELIGIBLE_SECONDS
from jobcast.pipeline.asking import Asker
from jobcast.pipeline.slurm.memory import Watch
from jobcast.schedulers.slurm.queue import QueuedJob
from jobcast.store.database import Database, open_database
from jobcast.store.served import save_served, save_start_estimates
from jobcast.store.waits import with_served_wait, with_start_estimates
from jobcast.targets import WAIT

WAITS_A_POLL = 300
# A poll that had a long history to catch up on knows more than Slurm did when its queue was read.
SAME_MOMENT_SECONDS = 120


def record_waits(
    engine: Database, asker: Asker, queued: pd.DataFrame, queue: Iterable[QueuedJob], read_at: float
) -> int:
    """Keeps the served wait of each newly eligible job. Returns how many jobs it asked about.

    Slurm plans only the front of its queue, so a job is asked about once more when it first has an expected
    start, and that answer is kept beside Slurm's. `queue` is what Slurm listed at `read_at`.
    """
    now, site = time.time(), asker.site
    theirs = {job.id: job.expected_start for job in queue if job.is_waiting and job.expected_start}
    if now - read_at > SAME_MOMENT_SECONDS:
        theirs = {}
    jobs = _due(engine, site, queued[is_waiting(queued) & (queued["eligible"] <= now)], theirs, now)
    if jobs.empty or WAIT.name not in asker.blank():
        return 0
    answers = asker.ask(jobs).found
    save_served(engine, site, [(answer, now) for answer in answers if answer])
    columns = zip(jobs["job_id"], jobs["submit"], eligible_times(jobs), answers, strict=True)
    rows = [
        {"job_id": job_id, "submit": submit, "at": now, "scheduler": theirs[job_id]}
        | {"jobcast": float(eligible + answer[WAIT.name]["estimate"])}
        for job_id, submit, eligible, answer in columns
        if answer and WAIT.name in answer and job_id in theirs
    ]
    save_start_estimates(engine, site, rows)
    return len(jobs)


def _due(
    engine: Database, site: str, eligible: pd.DataFrame, theirs: Mapping[str, float], now: float
) -> pd.DataFrame:
    """First the jobs that Slurm has just planned, and then the other new ones; of each, the newest first."""
    jobs = eligible.take(np.argsort(-eligible_times(eligible), kind="stable"))
    planned, new = (
        jobs[jobs["job_id"].isin(list(theirs))],
        jobs[eligible_times(jobs) > now - NEWLY_ELIGIBLE_SECONDS],
    )
    paired = with_start_estimates(engine, site, planned["job_id"])
    is_paired = [key in paired for key in zip(planned["job_id"], planned["submit"], strict=True)]
    served = with_served_wait(engine, site, new["job_id"])
    due = planned.index[~np.array(is_paired, dtype=bool)].append(new.index[~new["job_id"].isin(served)])
    return jobs.loc[due.unique()[:WAITS_A_POLL]]


def record_starts(home: Home, forecast: Forecast) -> int:
    """At a site with no model of waits, keeps the forecast's starts beside `squeue --start` of the last poll."""
    if WAIT.name in forecast.models:
        return 0
    queue = Watch.load(home.folder("sites", forecast.site)).jobs
    theirs = {job_id: seen.expected_start for job_id, seen in queue.items() if seen.expected_start}
    rows = [
        {"job_id": job.job_id, "submit": job.submit, "at": time.time(), "jobcast": job.start.p50}
        | {"scheduler": theirs[job.job_id]}
        for job in forecast.jobs
        if job.status == "waiting" and job.start and job.job_id in theirs
    ]
    save_start_estimates(open_database(home), forecast.site, rows)
    return len(rows)


def start_scores(estimates: pd.DataFrame, jobs: pd.DataFrame) -> dict[str, dict[str, float]]:
    """For `jobcast` and for the `scheduler`, on the same jobs: how well each foresaw the wait that was left.

    A job that was cancelled in the queue has no wait to score.
    """
    pairs = estimates.merge(jobs.loc[np.isfinite(WAIT.amounts(jobs)), ["job_id", "submit", "start"]])
    if pairs.empty:
        return {}
    waits = {name: (pairs[name] - pairs["at"]).clip(lower=0) for name in ("start", "jobcast", "scheduler")}
    actual = waits.pop("start").to_numpy()
    return {
        name: {
            "jobs": len(pairs),
            "mean_accuracy": float(WAIT.accuracy(actual, wait.to_numpy()).mean()),
            "median_absolute_error": float((wait - actual).abs().median()),
        }
        for name, wait in waits.items()
    }
