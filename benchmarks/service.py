"""The service's speed: beside an empty BentoML endpoint, under load, and while large requests run.

Usage: python benchmarks/service.py [latency] [load] [stalls]. All jobs are generated.
"""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import psutil

from jobcast.home import Home
from jobcast.ingest.scripts.directives import MAX_DIRECTIVES
from jobcast.ingest.writing import write_jobs
from jobcast.job_limits import MAX_SCRIPT, MAX_TEXT
from jobcast.jobs import SUBMISSION_COLUMNS, TIME_COLUMNS
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.demo.generate import generate_site
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.pipeline.operations.processes import Server, free_port
from jobcast.pipeline.operations.service import service_server
from jobcast.pipeline.training.manual import promote_family
from jobcast.prediction import LEVELS
from jobcast.serving.schemas import MAX_QUANTILES
from jobcast.settings import ServiceSettings
from jobcast.targets import TARGETS, lack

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


def store_with_models(home, jobs):
    store(home, "s", jobs)
    for name, target in TARGETS.items():
        if not lack(target, jobs):
            promote_family(home, "s", name, "queue_state" if name == "wait" else "precedent")


def latency(home):
    """`precedent` for all targets, trained on 5,000 jobs and served with a million."""
    jobs = generate_site(jobs=5_000)
    store_with_models(home, jobs)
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
        times = 1000 * np.array([(ours(body), theirs(b"{}")) for body in singles])[100:]
        medians, tails = np.median(times, axis=0), np.quantile(times, 0.99, axis=0)
        print(f"empty BentoML endpoint: median {medians[1]:.1f} ms, p99 {tails[1]:.1f} ms")
        print(
            f"one job: median {medians[0]:.1f} ms ({medians[0] / medians[1]:.1f} times), p99 {tails[0]:.1f} ms"
        )
        thousands = [ours(body) for body in bodies("s", jobs, 1_000)]
        print(f"1,000 jobs, all targets: median {np.median(thousands):.2f} s; memory {memory(home)}")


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


def ordinary_job(number):
    """Each has its own script, of 2 KB."""
    steps = "".join(f"srun ./solver --stage {stage} --input case{number}/{stage}.h5\n" for stage in range(44))
    script = f"#!/bin/bash\n#SBATCH --ntasks=8 --time=600\n#SBATCH --mem-per-cpu=2G\n{steps}"
    return {"job_id": f"asked{number}", "user": f"user{number % 50}", "name": "solver", "script": script}


def singles_during(url, site, work):
    """The seconds that single predictions of all targets take while `work()` runs, and what it returned.

    They are sent by another process, so that what `work` does in this one cannot delay them.
    """
    body = json.dumps({"site": site, "jobs": [ordinary_job(0)], "read_directives": True})
    command = [sys.executable, Path(__file__).with_name("hook_traffic.py"), url, body]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as traffic:
        assert traffic.stdout.readline() == "ready\n"
        began, result = time.perf_counter(), work()
        seconds, times = time.perf_counter() - began, json.loads(traffic.communicate()[0])
    figures = {"median": np.median(times), "p99": np.quantile(times, 0.99), "slowest": max(times)}
    return figures | {"singles": len(times), "seconds": seconds, "result": result}


def send(url, *bodies):
    """Sends each body in turn, and returns the statuses. A body that is not bytes is an iterable of chunks."""
    statuses = set()
    for body in bodies:
        connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=600)
        connection.request("POST", "/v1/predict", body)
        response = connection.getresponse()
        response.read()
        connection.close()
        statuses.add(response.status)
    return statuses


def largest_requests(site):
    """Of each shape, the largest that the default limits allow, or one far over them: a name, bodies and the status."""
    limits = ServiceSettings()
    most_jobs, room = limits.max_jobs_per_request, limits.max_body_bytes - 10_000

    def body(jobs, **options):
        return json.dumps({"site": site, "jobs": jobs} | options).encode()

    def scripts(piece):
        """As many distinct ones of the greatest length as fit."""
        script = piece * (MAX_SCRIPT // len(piece) - 1)
        return [body([{"script": f"{script}{n}"} for n in range(room // len(json.dumps(script)))], **reading)]

    reading, jobs = {"read_directives": True}, [ordinary_job(number) for number in range(most_jobs)]
    forecast = {"targets": ["runtime", "read_bytes", "write_bytes"], "quantiles": LEVELS.tolist()}
    yield (
        "a forecast's 5,000 jobs",
        [body(jobs[n : n + 1_000], **forecast) for n in range(0, 5_000, 1_000)],
        200,
    )
    levels = np.linspace(0.01, 0.99, MAX_QUANTILES).tolist()
    everything = reading | {"quantiles": levels, "explain": True, "check_partition": True}
    yield "the most jobs, with every option", [body(jobs, **everything)], 200
    names = [{"name": f"{n}{'a1' * (MAX_TEXT // 2 - 2)}"} for n in range(room // (MAX_TEXT + 20))]
    yield "the longest names", [body(names)], 200
    yield "the longest scripts", scripts("echo hello\n"), 200
    yield "scripts of empty lines", scripts("\n"), 200
    yield "scripts of secrets", scripts("curl -u a:b key=a "), 200
    directives = "#SBATCH -J 'a b' -n 1\n" * MAX_DIRECTIVES
    yield "the most directives", [body([{"script": f"{directives}{n}"} for n in range(50)], **reading)], 200
    yield "a body in chunks of one byte", [(bytes([byte]) for byte in body(jobs[:50]))], 200
    yield "320,000 directives", [body([{"script": "#SBATCH -n 1\n" * 320_000}], **reading)], 422
    yield "a million empty jobs", [body([{}] * 1_000_000)], 413
    yield "a million quantiles", [body([{}], quantiles=[0.5] * 1_000_000)], 422
    yield "a million open brackets", [b"[" * 1_000_000], 422


def singles_during_largest(url, site):
    """Yields each shape's name, and the figures of `singles_during`. Takes a few minutes."""
    for name, bodies, status in largest_requests(site):
        figures = singles_during(url, site, partial(send, url, *bodies))
        assert figures["result"] == {status}, (name, figures)
        yield name, figures


def print_singles(name, figures):
    times = ", ".join(f"{key} {1000 * figures[key]:.0f} ms" for key in ("median", "p99", "slowest"))
    print(f"{name}: {figures['seconds']:.2f} s; {figures['singles']} single predictions: {times}", flush=True)


def print_stalls(url, site):
    for name, figures in singles_during_largest(url, site):
        print_singles(name, figures)


def stalls(home):
    """Single predictions while each of the largest requests runs, with `precedent` for every target."""
    store_with_models(home, generate_site(jobs=5_000))
    port = free_port()
    with running(service_server(home, port)):
        print_stalls(f"http://127.0.0.1:{port}", "s")
        print(f"memory {memory(home)}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("latency", "load", "stalls"):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "jobcast.toml").write_text("[defaults.training]\nmax_fits = 1\n")
            {"latency": latency, "load": load, "stalls": stalls}[name](Home(folder))
