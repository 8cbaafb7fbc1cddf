"""The service's speed beside an empty BentoML endpoint, and under load with 1 site and with 20.

Usage: python benchmarks/service.py [latency] [load]. All jobs are generated.
"""

import http.client
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from jobcast.home import Home
from jobcast.ingest.writing import write_jobs
from jobcast.jobs import SUBMISSION_COLUMNS, TIME_COLUMNS
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.demo.generate import generate_site
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.pipeline.operations.processes import Server, free_port
from jobcast.pipeline.operations.service import service_server
from jobcast.pipeline.training.manual import promote_family
from jobcast.targets import TARGETS

EMPTY = """
import bentoml, sys, uvicorn

@bentoml.service(logging={"access": {"enabled": False}})
class Empty:
    @bentoml.api(route="/v1/predict")
    def predict(self) -> dict:
        return {}

uvicorn.run(Empty.to_asgi(), port=int(sys.argv[1]), log_level="warning")
"""


def store(home, site, jobs):
    write_jobs(jobs, home.path / "jobs.parquet")
    ingest_files(home, site, [home.path / "jobs.parquet"])


def asker(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=600)

    def ask(body):
        began = time.perf_counter()
        connection.request("POST", "/v1/predict", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        answer = response.read()
        assert response.status == 200, answer
        return time.perf_counter() - began

    return ask


def bodies(site, jobs, size=1):
    records = [
        row.dropna().to_dict() for _, row in jobs[list(SUBMISSION_COLUMNS)].drop(columns="submit").iterrows()
    ]
    return [
        json.dumps({"site": site, "jobs": records[n : n + size]}).encode()
        for n in range(0, len(records), size)
    ]


@contextmanager
def running(server):
    with server:
        server.wait_until_ready()
        yield


def memory(home):
    pid = json.loads((home.path / "run" / "service.json").read_text())["pid"]
    return f"{psutil.Process(pid).memory_info().rss / 2**20:,.0f} MiB"


def latency(home):
    """`precedent` for all 11 targets, trained on 5,000 jobs and served with a million."""
    jobs = generate_site(jobs=5_000)
    store(home, "s", jobs)
    for target in TARGETS:
        promote_family(home, "s", target, "precedent")
    span = jobs["end"].max() - jobs["submit"].min()
    earlier = [
        jobs.assign(
            **{name: jobs[name] - (1 + copy // 10) * span for name in TIME_COLUMNS},
            **{name: jobs[name] + f"-{copy}" for name in ("job_id", "raw_id")},
            user=jobs["user"] + "x" * (copy % 10),
        )
        for copy in range(199)
    ]
    store(home, "s", pd.concat(earlier))
    port, empty_port = free_port(), free_port()
    empty = Server(home, "empty", ["-c", EMPTY, str(empty_port)], f"http://127.0.0.1:{empty_port}/readyz")
    with running(empty), running(service_server(home, port)):
        ours, theirs, singles = asker(port), asker(empty_port), bodies("s", jobs[-1_000:])
        print(f"first answer after {ours(singles[0]):.0f} s of loading")
        times = 1000 * np.array([(ours(body), theirs(b"{}")) for body in singles])[100:]
        medians, tails = np.median(times, axis=0), np.quantile(times, 0.99, axis=0)
        print(f"empty BentoML endpoint: median {medians[1]:.1f} ms, p99 {tails[1]:.1f} ms")
        print(
            f"one job: median {medians[0]:.1f} ms ({medians[0] / medians[1]:.1f} times), p99 {tails[0]:.1f} ms"
        )
        thousands = [ours(body) for body in bodies("s", jobs, 1_000)]
        print(f"1,000 jobs, 11 targets: median {np.median(thousands):.2f} s; memory {memory(home)}")


def load(home):
    """10,000 requests from 16 clients for three targets, across a champion swap. Any failure stops it."""
    jobs, sites = generate_site(jobs=1_000), []
    for count in 1, 20:
        while len(sites) < count:
            sites.append(f"site{len(sites)}")
            store(home, sites[-1], jobs)
            for target in "runtime", "read_bytes", "write_bytes":
                promote_family(home, sites[-1], target, "precedent")
        port, registry = free_port(), Registry(home, sites[0])
        first, second = registry.champion("runtime"), promote_family(home, sites[0], "runtime", "rf")
        registry.promote(first)
        asked = [body for site in sites for body in bodies(site, jobs[-100:])]
        with running(service_server(home, port)), ThreadPoolExecutor(16) as pool:
            for body in asked[::100]:
                asker(port)(body)
            before, began = memory(home), time.perf_counter()

            def client(seed, port=port, asked=asked):
                ask = asker(port)
                return [ask(asked[n]) for n in np.random.default_rng(seed).integers(len(asked), size=625)]

            clients = pool.map(client, range(16))
            registry.promote(second)
            times = np.concatenate(list(clients))
            rate = len(times) / (time.perf_counter() - began)
            print(
                f"{count} sites: {rate:.0f} requests/s, p99 {1000 * np.quantile(times, 0.99):.0f} ms, ",
                end="",
            )
            print(f"memory {before} before and {memory(home)} after", flush=True)
        registry.promote(first)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("latency", "load"):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "jobcast.toml").write_text("[defaults.training]\nmax_fits = 1\n")
            {"latency": latency, "load": load}[name](Home(folder))
