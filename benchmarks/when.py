"""How fast `/v1/when` answers with a long queue, and what it costs the single predictions of the Slurm hooks.

Usage: python -m benchmarks.when FOLDER [--queue 5000]

It uses the site of benchmarks/plan.py. The folder is kept, and can be used again within two hours.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from benchmarks.plan import REFRESH_SECONDS, in_partitions, prepared
from benchmarks.scale.homes import changes, serving
from benchmarks.scale.site import PRESENT_ID, SITE, just_submitted, store
from benchmarks.service import print_singles, singles_during
from jobcast.client.jobcast_client import Client
from jobcast.store.database import open_database
from jobcast.store.jobs import queued_jobs


def with_queue(folder, size):
    home = prepared(folder)
    queued = len(queued_jobs(open_database(home), SITE, ["job_id"]))
    if size > queued:
        store(home, in_partitions(just_submitted(PRESENT_ID + 10 * queued, size - queued, time.time() // 1)))
    return home


def speed(home):
    def waiting_ids():
        jobs = queued_jobs(open_database(home), SITE, ["job_id", "start"])
        return np.random.default_rng(0).permutation(jobs["job_id"][jobs["start"].isna()].tolist())

    with serving(home) as service:
        client = Client(url := f"http://127.0.0.1:{service.port}")

        def cost(job_id):
            """Seconds on the clock, and the service's CPU seconds."""
            before, began = service.cpu_seconds(), time.perf_counter()
            client.when(SITE, str(job_id))
            return time.perf_counter() - began, service.cpu_seconds() - before

        def poll():
            store(home, in_partitions(changes(home)))
            time.sleep(6 * REFRESH_SECONDS)
            return waiting_ids()

        def tell(name, costs):
            seconds, cpu_seconds = 1000 * np.array(costs).T
            print(f"{name}: median {np.median(seconds):.0f} ms, {cpu_seconds.mean():.0f} ms of CPU each")

        job_ids = waiting_ids()
        tell("the very first", [cost(job_ids[0])])
        tell("other waiting jobs", [cost(job_id) for job_id in job_ids[1:101]])
        tell("the first after a poll", [cost(poll()[0]) for _ in range(3)])
        job_ids = poll()
        print_singles("no questions", singles_during(url, SITE, lambda: time.sleep(5)))
        print_singles(
            "a poll's first 100 questions", singles_during(url, SITE, lambda: [*map(cost, job_ids[:100])])
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--queue", type=int, default=5_000, help="how many jobs are queued, at least")
    given = parser.parse_args()
    speed(with_queue(given.folder.absolute(), given.queue))
