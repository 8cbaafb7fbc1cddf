"""Our start-time forecasts, scored beside Slurm's own."""

import time

import pandas as pd

from jobcast.forecast import Forecast
from jobcast.home import Home
from jobcast.pipeline.slurm.memory import Watch
from jobcast.scores import relative_accuracy
from jobcast.store.database import open_database
from jobcast.store.served import save_start_estimates


def record_starts(home: Home, forecast: Forecast) -> int:
    """Keeps both estimates for each waiting job that has both. Slurm's is `squeue --start` at the last poll."""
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
    """For `jobcast` and for the `scheduler`, on the same jobs: how well each foresaw the wait that was left."""
    pairs = estimates.merge(jobs[["job_id", "submit", "start"]].dropna())
    if pairs.empty:
        return {}
    waits = {name: (pairs[name] - pairs["at"]).clip(lower=0) for name in ("start", "jobcast", "scheduler")}
    actual = waits.pop("start").to_numpy()
    return {
        name: {
            "jobs": len(pairs),
            "mean_accuracy": float(relative_accuracy(actual, wait.to_numpy()).mean()),
            "median_absolute_error": float((wait - actual).abs().median()),
        }
        for name, wait in waits.items()
    }
