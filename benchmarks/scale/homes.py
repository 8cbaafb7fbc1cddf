"""A generated site's home with its champions, and the service and the commands that run in it."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from benchmarks.scale.site import SITE, build, hundred_changes
from benchmarks.service import asker, bodies
from jobcast.home import Home
from jobcast.jobs import GPU_AND_ENERGY_COLUMNS
from jobcast.models.registry.versions import Registry
from jobcast.pipeline.operations.processes import free_port, is_answering
from jobcast.pipeline.operations.service import service_server
from jobcast.pipeline.training.manual import promote_family
from jobcast.store.database import open_database
from jobcast.store.jobs import queued_jobs
from jobcast.targets import TARGETS

JOBCAST = str(Path(sys.executable).with_name("jobcast"))
REFRESH_SECONDS = 3
# The champions only have to be as costly to serve as real ones, so they are fitted briefly.
QUICK_FITS = """[defaults.training]
max_fits = 1
holdout_jobs = 200
options.precedent = { examples = 2000, steps = 50 }
"""
# A child's peak memory starts at its parent's, so a small process stands in between.
_MEASURING = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def cost(home, *arguments):
    """A command's CPU seconds and peak MB."""
    command = [sys.executable, "-S", "-c", _MEASURING, JOBCAST, *map(str, arguments), "--json"]
    done = subprocess.run(
        command, env=os.environ | {"JOBCAST_HOME": str(home.path)}, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"jobcast {arguments[0]} failed: {done.stderr}")
    return np.array(done.stdout.split(), dtype=float)


def prepared(folder, count):
    """Every site is served by the same champions: `queue_state` for waits, and `precedent` for all else."""
    path, models = folder / str(count), folder / "models"
    if not path.exists():
        shutil.rmtree(draft := folder / "draft", ignore_errors=True)
        subprocess.run([sys.executable, "-m", "benchmarks.scale.site", draft, f"--jobs={count}"], check=True)
        draft.rename(path)
    if not models.exists():
        models.mkdir()
        (models / "jobcast.toml").write_text(QUICK_FITS)
        build(Home(models), 20_000)
    for target in (name for name, each in TARGETS.items() if each.column not in GPU_AND_ENERGY_COLUMNS):
        if not Registry(Home(models), SITE).champion(target):
            promote_family(Home(models), SITE, target, "queue_state" if target == "wait" else "precedent")
    if not (path / "mlflow").exists():
        (path / "mlflow").symlink_to(models / "mlflow")
    (path / "jobcast.toml").write_text(f"service.refresh_seconds = {REFRESH_SECONDS}\n")
    open_database(home := Home(path))
    return home


class Service:
    def __init__(self, home, port):
        self.port = port
        self._process = psutil.Process(json.loads((home.path / "run" / "service.json").read_text())["pid"])
        self.singles = bodies(SITE, queued_jobs(open_database(home), SITE)[-500:])

    def cpu_seconds(self):
        return sum(self._process.cpu_times()[:2])

    def peak_megabytes(self):
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def spent_on(self, work):
        """Its CPU seconds until it has picked up what `work` stored and has answered once, and the seconds gone by."""
        before, began = self.cpu_seconds(), time.perf_counter()
        work()
        time.sleep(REFRESH_SECONDS + 0.5)
        asker(self.port)(self.singles[0])
        return self.cpu_seconds() - before, time.perf_counter() - began


@contextmanager
def serving(home):
    shutil.rmtree(home.path / "cache", ignore_errors=True)
    with service_server(home, port := free_port()) as server:
        while not is_answering(server.ready_url):
            server.wait_until_ready()
        yield Service(home, port)


def changes(home):
    return hundred_changes(queued_jobs(open_database(home), SITE), time.time())
