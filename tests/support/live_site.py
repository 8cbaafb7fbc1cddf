"""A live site with trained models, a queue, a forecast and a token of each kind, behind the real service.

Every user's name, job name, account, path and script bears a mark with the user's number, so `owners_in` can tell
whose text an answer holds. Some of those texts are also markup.
"""

import re
import time
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jobcast.client.jobcast_client import Client
from jobcast.home import Home
from jobcast.jobs import TIME_COLUMNS, as_it_stood, job_table
from jobcast.pipeline.demo.generate import CAPACITY_CPUS, generate_site
from jobcast.pipeline.forecast.make import forecast_site
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.pipeline.operations.health import check_health
from jobcast.pipeline.training.manual import promote_family
from jobcast.pipeline.training.train import train_site
from jobcast.serving.access import USER_HEADER
from jobcast.store.database import open_database
from jobcast.store.tokens import create_token
from support.service import call, serving
from support.sites import by_user, eventually, steady_jobs, store

SITE, OTHER_SITE = "live", "elsewhere"
MY_NUMBER, THEIR_NUMBER = 3, 7
ME, THEM = "mkuser03x", "mkuser07x"
# Each of the two has a job in each of these states.
MY_JOBS = {"waiting": "9900031", "held": "9900032", "running": "9900033", "finished": "9900034"}
THEIR_JOBS = {"waiting": "9900071", "held": "9900072", "running": "9900073", "finished": "9900074"}
# If this is ever read as markup, the page gains an element of the class `planted`.
MARKUP = """</script>"'><b class=planted>&amp;{{7*7}}</b>"""

KINDS = ("password", "read", "shared", "user", "portal", "portal without a user")

SETTINGS = f"""
service = {{ require_tokens = true, refresh_seconds = 1 }}

[defaults.training]
targets = ["runtime", "write_bytes"]
models = ["last2"]
max_fits = 1
holdout_jobs = 100
options.precedent = {{ steps = 10, epochs = 1 }}

[sites.{SITE}]
timezone = "Europe/Paris"
capacity_cpus = {CAPACITY_CPUS}
forecast = {{ futures = 20, horizon_hours = 12, threshold_bytes_per_second = 1e5 }}
"""

_MARK = re.compile(r"mk(?:user|name|account|path|text)(\d\d)x")


def owners_in(text):
    """The numbers of the users whose text this holds."""
    return {int(number) for number in _MARK.findall(text)}


@dataclass(frozen=True)
class LiveSite:
    home: Home
    url: str
    tokens: dict[str, str]

    def headers(self, kind):
        """What a request of one of `KINDS` carries. The user, and the one whom the portal names, is `ME`."""
        token = self.tokens[kind.split()[0]]
        return {"Authorization": f"Bearer {token}"} | ({USER_HEADER: ME} if kind == "portal" else {})

    def submit(self, job_id, number=MY_NUMBER):
        """A job joins the queue. The forecast stays as it is."""
        store(self.home, SITE, job_table([_job(job_id, number, time.time() // 1, state="pending")]))

    def forecast(self):
        Client.tokens[self.url] = self.home.password()
        return forecast_site(self.home, SITE, self.url)


def build(home):
    """Fills a home that has `SETTINGS`."""
    now = time.time() // 1
    store(home, SITE, _jobs(now))
    # The name of this file, and its quarantined row, are a user's text too.
    (path := home.path / "mkpath07x.csv").write_text(
        f"job_id,submit,user,name\n8001,{now - 90_000},{THEM},mkname07x\n8002,mktext07x,{THEM},mkname07x\n"
    )
    ingest_files(home, SITE, [path])
    train_site(home, SITE)
    promote_family(home, SITE, "runtime", "precedent")
    check_health(home, SITE)
    store(home, OTHER_SITE, steady_jobs(0, 20, by_user).assign(user="mkuser99x"))


@contextmanager
def served(home):
    engine = open_database(home)
    tokens = {
        "password": home.password(),
        "read": create_token(engine, SITE, "read"),
        "shared": create_token(engine, SITE, "predict"),
        "user": create_token(engine, SITE, "user", user=ME),
        "portal": create_token(engine, SITE, "portal"),
    }
    with serving(home) as url:
        site = LiveSite(home, url, tokens)
        site.forecast()
        eventually(lambda: "should start" in call(f"{url}/queue?site={SITE}", token=tokens["read"])[1])
        yield site


def _jobs(now):
    jobs = generate_site(seed=1, jobs=600)
    then = jobs["submit"].iloc[-1] + 60
    jobs = as_it_stood(jobs, then)
    jobs = jobs.assign(**{name: jobs[name] + now - then for name in TIME_COLUMNS})
    number = pd.Series(pd.factorize(jobs["user"], sort=True)[0], jobs.index).map("{:02}x".format)
    jobs = jobs.assign(
        user="mkuser" + number + np.where(number == "05x", MARKUP, ""),
        account="mkaccount" + number,
        name="mkname" + number + "-" + jobs["name"].fillna(""),
        workdir="/home/mkpath" + number,
        script=jobs["script"] + "\n./mktext" + number,
    )
    return job_table(pd.concat([jobs, job_table([*_known_jobs(now)])], ignore_index=True))


def _known_jobs(now):
    # Charts label jobs by their ids, which a log may also fill with any text.
    yield _job(MARKUP, MY_NUMBER, now - 400, state="running", start=now - 300)
    for number, ids in (MY_NUMBER, MY_JOBS), (THEIR_NUMBER, THEIR_JOBS):
        yield _job(ids["waiting"], number, now - 600, state="pending", cpus=CAPACITY_CPUS // 2)
        # A scheduler's own words about one user's job may name another user.
        yield _job(ids["held"], number, now - 500, state="pending", pending_reason=f"Held by {THEM}")
        yield _job(ids["running"], number, now - 400, state="running", start=now - 300)
        used = {"cpu_seconds": 900, "mem_max_bytes": 2**28, "gpus": 1, "gpu_busy_share": 0.02}
        ran = {"start": now - 7_000, "end": now - 3_400, "state": "completed"}
        yield _job(ids["finished"], number, now - 7_200, **used, **ran)


def _job(job_id, number, submit, **columns):
    mark = f"{number:02}x"
    return {
        "job_id": job_id,
        "submit": submit,
        "user": f"mkuser{mark}",
        "account": f"mkaccount{mark}",
        "name": f"mkname{mark}{MARKUP}",
        "workdir": f"/home/mkpath{mark}/{MARKUP}",
        "nodes": 1,
        "cpus": 8,
        "requested_seconds": 4 * 3_600,
        "requested_memory_bytes": 2**34,
    } | columns
