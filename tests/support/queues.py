"""Small queues, and futures of them, for the tests of forecasts."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from jobcast.forecast import (
    Band,
    Burst,
    Cause,
    Forecast,
    Hold,
    IoForecast,
    JobForecast,
    Range,
    SweepCause,
    UserCause,
)
from jobcast.forecasting.bursts import bursts as find_bursts
from jobcast.forecasting.draws import QueuePredictions
from jobcast.forecasting.futures import sample_futures
from jobcast.forecasting.holds import slurm_command
from jobcast.forecasting.starts import Waits, eligible_rows
from jobcast.jobs import column_array, eligible_times, job_table
from jobcast.pipeline.forecast.site import Site
from jobcast.prediction import LEVELS, Prediction
from jobcast.settings.forecast import Cluster, ForecastSettings

HOUR, DAY = 3600, 86_400
NOW = 1_741_780_800.0  # Wednesday 12 March 2025, noon in UTC.
SCRIPT_NAME = "<script>document.title = 'run'</script>"
NO_SERIES = pd.DataFrame({"minute": [], "read_bytes_per_second": [], "write_bytes_per_second": []})

# Values that the store takes, and that no sane job has. Long texts are made late, to keep reports readable.
_ODD_TEXTS = {
    "script": [("#SBATCH -t 1\n", 340_000)],
    "name": [("\N{SNOWMAN}", 100_000)],
    "user": [("u", 70_000)],
    "queue": [("other,gone,", 20_000), (",", 3)],
    "dependency": [("afterok:1,", 10_000), ("afterok:0:1:2:3", 1), ("singleton", 1), ("after:1?", 9_000)],
    "pending_reason": [("why ", 50_000)],
    "reservation": [("r", 70_000)],
}
_ODD_NUMBERS = {
    "cpus": [1e9, 0.001],
    "nodes": [1e9],
    "gpus": [1e9],
    "requested_seconds": [1e12, 1e-9],
    "limit_seconds": [1e308, np.inf],
    "requested_memory_bytes": [1e21],
    "array_index": [-1, 1e300],
    "submit": [0, 4e9],
    "eligible": [4e9],
}
odd_columns = st.fixed_dictionaries(
    {},
    optional={name: st.sampled_from(values) for name, values in _ODD_NUMBERS.items()}
    | {name: st.sampled_from(texts).map(lambda own: own[0] * own[1]) for name, texts in _ODD_TEXTS.items()},
)


def waiting(job_id, cpus=1, hours=1, **columns):
    asked = {"job_id": job_id, "submit": NOW - 60, "cpus": cpus, "requested_seconds": hours * HOUR}
    return asked | {"state": "pending"} | columns


def running(job_id, cpus=1, hours=1, **columns):
    """It has `hours` left."""
    return waiting(job_id, cpus, hours + 1, submit=NOW - HOUR, start=NOW - HOUR, state="running") | columns


def finished(job_id, ago, hours=1, **columns):
    times = {"submit": NOW - ago, "start": NOW - ago, "end": NOW - ago + hours * HOUR}
    return waiting(job_id, hours=hours, state="completed", **times) | columns


def between(low, high):
    """Each job's amount is uniform between the two."""
    low, high = np.broadcast_arrays(np.asarray(low, dtype=float), high)
    return Prediction((low + high) / 2, low[:, None] + (high - low)[:, None] * LEVELS)


def site_of(jobs, cluster=None, series=NO_SERIES, **settings):
    described = Cluster.model_validate(cluster or {"partitions": {"main": {"cpus": 4}}})
    return Site("test", job_table(jobs), series, ForecastSettings(**settings), described)


def futures_of(site, written=None, shortest_share=1.0, waits=None, family="queue_state"):
    """Jobs run for between `shortest_share` of their request and all of it, and write `written[job_id]`.

    With `waits`, a champion says that each job waits between the two `waits[job_id]`, in hours, or not at all.
    """
    now = site.at(NOW)
    request = column_array(now.queue, "requested_seconds")
    amounts = np.array([(written or {}).get(job_id, 0) for job_id in now.queue["job_id"]])
    predictions = QueuePredictions(
        between(shortest_share * request, request), 0 * request, (None, between(amounts, amounts))
    )
    if waits is not None:
        asked = now.queue.take(eligible_rows(now.queue, NOW))
        hours = np.reshape([waits.get(job_id, (0, 0)) for job_id in asked["job_id"]], (-1, 2))
        waits = Waits(family, eligible_times(asked), between(*(HOUR * hours.T)))
    return now, sample_futures(now, predictions, site.settings, waits)


def band(bandwidth):
    """Of the futures, with no calibration."""
    p10, p50, p90 = np.quantile(bandwidth, [0.1, 0.5, 0.9], axis=0).round().tolist()
    return Band(p10=p10, p50=p50, p90=p90)


def bursts_of(now, futures, threshold, least_probability=0.4):
    """With no calibration, but that no chance is 0 or 1."""

    def chance(total):
        return np.clip((total > threshold).mean(axis=0), 0.01, 0.99)

    return find_bursts(
        now.queue, futures, threshold, least_probability, chance, band(futures.read + futures.write)
    )


def burst_at(start, job_id="7", share=0.9, **fields):
    burst = Burst(
        start=start,
        end=start + HOUR,
        probability=0.8,
        peak_bytes_per_second=5e9,
        causes=[Cause(job_id=job_id, share=share, user="ada", name=SCRIPT_NAME)],
        users=[UserCause(user="ada", share=share, running_jobs=0, waiting_jobs=1)],
        running_share=0,
        unsubmitted_share=1 - share,
        background_share=0,
        expected_minutes=40,
    )
    return burst.model_copy(update=fields)


def sweep_burst(start, job_ids=(10, 11, 12), user="ada", name="scan"):
    """A burst of one waiting sweep, with the advice to hold it."""
    ids = [str(job_id) for job_id in job_ids]
    ends = {"first_job_id": ids[0], "last_job_id": ids[-1]}
    gain = {"probability": 0.2, "expected_minutes": 10, "recurs": False}
    commands = {"command": slurm_command("hold", ids), "release_command": slurm_command("release", ids)}
    return burst_at(
        start,
        users=[UserCause(user=user, share=0.9, running_jobs=0, waiting_jobs=len(ids))],
        sweeps=[SweepCause(user=user, name=name, array_id=None, jobs=len(ids), share=0.9, **ends)],
        causes=[Cause(job_id=ids[1], share=0.9 / len(ids), user=user, name=name, in_sweep=True)],
        hold=Hold(job_ids=ids, jobs=len(ids), users=[user], until=start + HOUR, **gain, **commands),
    )


def example_forecast(site="test", moment=NOW, bursts=None, **fields):
    def job(job_id, user, start=None, **own):
        ranges = {
            event: Range(p10=moment + at - 600, p50=moment + at, p90=moment + at + 900)
            for event, at in ((("start", start), ("end", start + HOUR)) if start else ())
        }
        own = {"status": "waiting", "name": "solve"} | ranges | own
        return JobForecast(job_id=job_id, submit=moment - 60, user=user, cpus=4, **own)

    band = Band(p10=[1e8] * 1440, p50=[2e8] * 1440, p90=[4e9] * 1440)
    io = IoForecast(
        first_minute=moment,
        threshold_bytes_per_second=1e9,
        threshold_source="job log",
        base_rate=0.15,
        **dict.fromkeys(("read", "write", "total"), band),
        burst_probability=[0.2] * 1440,
        bursts=[burst_at(moment + HOUR)] if bursts is None else bursts,
        skill_horizon_hours=6,
        checked_forecasts=120,
    )
    jobs = [
        job("7", "ada", HOUR, name=SCRIPT_NAME),
        job("8_1", "bob", 2 * HOUR),
        job("8_2", "bob", 3 * HOUR),
        job("80", "bob", status="blocked", reason="It is held (JobHeldUser)."),
    ]
    usual = {"live": False, "generated": False, "timezone": None, "horizon_hours": 24, "futures": 200}
    usual |= {"policy": "easy", "capacity_cpus": 8, "capacity_source": "log", "models": {}, "notes": []}
    return Forecast(site=site, moment=moment, **{"made_at": moment, "jobs": jobs, "io": io} | usual | fields)
