"""The CPU time of one scrape of /v1/metrics, with a full history, 20,000 queued jobs and 50 partitions.

A scrape reads only the service's bounded history and the latest forecast, so the store's other jobs do not matter.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from fastapi.testclient import TestClient

from jobcast.forecast import Forecast, JobForecast, Range
from jobcast.home import Home
from jobcast.ingest.writing import write_jobs
from jobcast.jobs import job_table
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.serving.champions import Champions
from jobcast.serving.recorder import Recorder
from jobcast.serving.routes import build_app
from jobcast.store.database import open_database
from jobcast.store.forecasts import save_forecast

FINISHED, RUNNING, WAITING, PARTITIONS, SCRAPES = 60_000, 2_000, 18_000, 50, 20


def generated_jobs(now):
    count, random = FINISHED + RUNNING + WAITING, np.random.default_rng(0)
    state = np.repeat(["completed", "running", "pending"], [FINISHED, RUNNING, WAITING])
    submit, named = now - random.integers(7_200, 200_000, count), random.integers(PARTITIONS, size=(count, 2))
    queues = [
        f"p{a},p{b}" if each == "pending" else f"p{a}" for each, (a, b) in zip(state, named, strict=True)
    ]
    return job_table(
        {"job_id": np.arange(count).astype(str), "submit": submit, "queue": queues, "state": state}
        | {"cpus": random.integers(1, 65, count), "gpus": random.integers(5, size=count)}
        | {"start": np.where(state == "pending", np.nan, submit + 600)}
        | {"end": np.where(state == "completed", submit + 3_600, np.nan)}
    )


def forecast_of(jobs, now):
    def job(row):
        times = Range(p10=now, p50=now + row.Index, p90=now + 2 * row.Index)
        own = {"job_id": row.job_id, "submit": row.submit, "cpus": row.cpus, "user": None, "name": None}
        return JobForecast(**own, status="waiting", start=times, end=times)

    plain = {
        "live": True,
        "generated": True,
        "timezone": None,
        "horizon_hours": 24,
        "futures": 200,
        "io": None,
    }
    plain |= {"policy": "easy", "capacity_cpus": 1, "capacity_source": "log", "models": {}, "notes": []}
    return Forecast(
        site="s", moment=now, made_at=now, jobs=[*map(job, jobs[FINISHED:].itertuples())], **plain
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        home, now, log = Home(Path(folder)), time.time() // 1, Path(folder, "jobs.parquet")
        write_jobs(jobs := generated_jobs(now), log)
        ingest_files(home, "s", [log])
        save_forecast(open_database(home), forecast_of(jobs, now))
        (champions := Champions(home)).refresh("s")
        client, seconds = TestClient(build_app(champions, Recorder(home))), []
        for _ in range(SCRAPES):
            began = time.process_time()
            lines = client.get("/v1/metrics").raise_for_status().text.splitlines()
            seconds.append(time.process_time() - began)
    series = sum(not line.startswith("#") for line in lines)
    print(f"{series:,} series. First scrape: {seconds[0]:.3f} s. Median: {np.median(seconds):.3f} s.")


if __name__ == "__main__":
    main()
