"""The sites that an earlier release is given, for the test of upgrading. It must all suit the oldest release."""

import base64
import json
import time

from jobcast.jobs import TIME_COLUMNS, as_it_stood
from jobcast.pipeline.demo.generate import generate_site
from support.service import call

SITE, SITE_WITH_SOURCES = "old", "sourced"

# Every family, and those that store a class model differently also for a class.
CHAMPIONS = {
    "runtime": "precedent",
    "read_bytes": "cnn2d",
    "write_bytes": "rf",
    "cpu": "request",
    "mem_avg": "last2",
    "mem_max": "mlp",
    "cpu_class": "svm",
    "mem_avg_class": "cnn1d",
    "read_class": "precedent",
    "write_class": "rf",
}
REPORTS = ["jobs", "ingests", "quarantine", "models list", "tokens list"]

SETTINGS = f"""
service = {{ require_tokens = true, refresh_seconds = 5 }}
up.parallel_runs = 2

[defaults]
retention_days = 30
forecast = {{ futures = 10, horizon_hours = 2 }}

[defaults.training]
holdout_jobs = 20
max_fits = 1
options.precedent = {{ steps = 10, epochs = 1, boldness = 2.0, blur = 0.5 }}
options.rf.trees = 5
options.cnn2d.epochs = 1
options.cnn1d.epochs = 1
options.mlp.epochs = 1

[sites.{SITE}]
timezone = "Europe/Paris"
advice_risk = 0.1
forecast.cluster.partitions.all = {{ cpus = 1024, queues = ["*"] }}

[sites.{SITE_WITH_SOURCES}]
schedule.ingest_seconds = 86400
ingest.sources = [{{ path = "source-*.csv" }}]
slurm.comment = "dry-run"
"""

_ASKED = [
    "job_id",
    "user",
    "account",
    "queue",
    "name",
    "workdir",
    "nodes",
    "cpus",
    "requested_seconds",
    "script",
]
_GIVEN = [
    *_ASKED,
    *("submit", "start", "end", "state", "requested_memory_bytes", "allocated_cpus", "cpu_seconds"),
    *("mem_avg_bytes", "mem_max_bytes", "read_bytes", "write_bytes"),
]


def write_inputs(folder, home):
    """Two exports of a live site, of which the later updates jobs of the earlier and has a bad row.

    Returns the plan that `release_writer.py` follows.
    """
    jobs = generate_site(seed=1, jobs=200)
    now = time.time() // 1 - 60
    shift = now - jobs["submit"].iloc[-1]
    jobs = jobs.assign(**{name: jobs[name] + shift for name in TIME_COLUMNS})
    later = as_it_stood(jobs, now)[_GIVEN]
    as_it_stood(jobs, jobs["submit"].iloc[150])[_GIVEN].to_csv(folder / "earlier.csv", index=False)
    (folder / "later.csv").write_text(
        later.to_csv(index=False) + "no-submit" + "," * (len(_GIVEN) - 1) + "\n"
    )
    later.to_parquet(folder / "asked.parquet")
    write_source_file(home, 1)
    asked = json.loads(later.dropna(subset="requested_seconds")[_ASKED].iloc[::15].to_json(orient="records"))
    plan = {
        "site": SITE,
        "site_with_sources": SITE_WITH_SOURCES,
        "champions": CHAMPIONS,
        "reports": REPORTS,
        "request": {"site": SITE, "as_of": now + 1, "jobs": asked},
    }
    (folder / "plan.json").write_text(json.dumps(plan))
    return plan


def write_source_file(home, number):
    (home.path / f"source-{number}.csv").write_text(f"job_id,submit\n{number},2024-01-0{number}T00:00:00Z\n")


def ask_prefect(environment, route, body=None):
    password = base64.b64encode(environment["PREFECT_API_AUTH_STRING"].encode()).decode()
    url = f"{environment['PREFECT_API_URL']}/{route}"
    status, answer = call(url, body or {}, headers={"Authorization": f"Basic {password}"})
    assert status == 200, answer
    return answer
