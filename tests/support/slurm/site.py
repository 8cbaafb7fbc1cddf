"""A jobcast site that follows a real cluster. Its commands run in the test's own process."""

import json
import os
import re
from contextlib import contextmanager

import pytest

from jobcast.home import Home
from jobcast.pipeline.operations.service import service_server
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from support.command import jobcast_here
from support.sites import eventually

SETTINGS = """# Kept by `site add`.
[service]
refresh_seconds = 0.3

[defaults.training]
targets = ["runtime", "read_bytes", "write_bytes", "mem_max_node"]
models = ["rf"]

[defaults.forecast]
futures = 20
"""
HEAVY = """#!/bin/sh
#SBATCH -J copy -t 60
export API_TOKEN=hunter2
dd if=/dev/zero of=/dev/null bs=1M count=400
sleep 4
"""
LIGHT = "#!/bin/sh\n#SBATCH -J 'think | \u00e9' -t 60\nsleep 3\n"
LONG = "#!/bin/sh\nsleep 600\n"
EVERY_CHANGE = """
comment = "on"
licences = "on"
pool_bytes_per_second = 20e6
limits = "on"
limit_users = ["root"]
limit_risk = 0.1
"""
PORT = 3000


class Site:
    def __init__(self, cluster, home, name):
        self.cluster, self.name, self._path = cluster, name, home.path

    @property
    def home(self):
        return Home(self._path)

    def jobcast(self, *arguments, **options):
        return jobcast_here(*arguments, home=self.home, **options)

    def json(self, *arguments):
        return json.loads(self.jobcast(*arguments, "--json").stdout)

    @contextmanager
    def at_a_login_node(self, commands=None, conf=None):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", str(commands or self.cluster.bin), prepend=os.pathsep)
            patch.setenv("SLURM_CONF", str(conf or self.cluster.conf))
            yield

    def add(self, days=1, **place):
        with self.at_a_login_node(**place):
            self.report = self.json("site", "add", self.name, "--slurm", "--days", days)
        self.added = (self._path / "jobcast.toml").read_text() + "\n"
        return self

    def allow(self, settings=""):
        """The site's own table is the last in the file."""
        (self._path / "jobcast.toml").write_text(self.added + settings)

    def poll(self, allowed="", *options):
        self.allow(allowed)
        return self.json("slurm", "poll", "--site", self.name, *options)

    def jobs(self):
        return load_jobs(open_database(self.home), self.name)

    def job(self, job_id):
        """Its latest attempt."""
        return self.jobs().query("job_id == @job_id").iloc[-1]

    def audit(self):
        return self.json("slurm", "audit", "--site", self.name)

    @contextmanager
    def served(self):
        with service_server(self.home, PORT) as server:
            server.wait_until_ready()
            yield


def hold(cluster, script, *options):
    """Submits a job that waits until it is released, and returns once accounting knows of it."""
    job_id = cluster.submit(script, "--hold", *options)
    eventually(lambda: cluster.run("sacct", "--noheader", f"--jobs={job_id}").stdout)
    return job_id


def await_state(cluster, job_id, state):
    eventually(lambda: set(cluster.job(job_id, "State").split()) == {state})


def await_records(cluster):
    """Returns once no job is queued, and accounting has the end of every job and step."""
    cluster.drain()
    states = "sacct", "--allusers", "--noheader", "--starttime=now-1hour", "--format=State"
    eventually(lambda: not re.search("RUNNING|PENDING", cluster.run(*states).stdout))
    eventually(lambda: re.search(r"DBD Agent queue size: 0\b", cluster.run("sdiag").stdout))


def calls_during(cluster, action):
    """How many calls of each kind slurmctld served meanwhile, by its own count."""

    def counts():
        found = re.findall(r"(REQUEST_\w+) +\( *\d+\) count:(\d+)", cluster.run("sdiag").stdout)
        return {name: int(count) for name, count in found}

    before = counts()
    action()
    return {
        name: count - before.get(name, 0) for name, count in counts().items() if count > before.get(name, 0)
    }
