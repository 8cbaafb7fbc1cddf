"""A site with soft limits on a real cluster, where the user `daemon` submits jobs that seem to be short."""

import shutil
import subprocess
import threading
import time
from contextlib import contextmanager

from jobcast.files import replacing
from jobcast.jobs import job_table
from jobcast.pipeline.slurm.poll import poll_slurm
from jobcast.pipeline.slurm.soft.proof import check_soft_limits
from jobcast.pipeline.training.train import train_site
from support.sites import eventually, store
from support.slurm.cluster import HOOKS, PROLOG
from support.slurm.site import Site

# With such quick polls, a soft limit can be one minute.
SETTINGS = """
[service]
refresh_seconds = 0.3

[defaults.schedule]
ingest_seconds = 5

[defaults.training]
targets = ["runtime"]
models = ["rf"]
"""
ON = 'soft_limits = "on"\n'
USER = "daemon"
REQUEST, SOFT = "10:00:00", "1:00"
# It prints the time that Slurm says it has.
SCRIPT = (
    "#!/bin/sh\n#SBATCH -J work -t 600\necho $((SLURM_JOB_END_TIME - SLURM_JOB_START_TIME))\nsleep $RUNTIME\n"
)
_SETTINGS_LOCK = threading.Lock()


class SoftSite(Site):
    """`url` is the service's, once it runs."""

    url = None

    def __init__(self, cluster, home, name):
        super().__init__(cluster, home, name)
        cluster.run("sacctmgr", "--immediate", "add", "account", "lab")
        cluster.run("sacctmgr", "--immediate", "add", "user", USER, "account=lab")
        self._own = cluster.commands_of(USER, 1)
        (cluster.folder / "out").mkdir()
        (cluster.folder / "out").chmod(0o777)
        with (home.path / "jobcast.toml").open("a") as settings:
            settings.write(f"\n[sites.{name}.slurm]\n")
        self.allow(ON)
        begin, job = time.time() // 1 - 40_000, {"user": USER, "name": "work", "requested_seconds": 36_000}
        job |= {"cpus": 1, "state": "completed"}
        times = [
            {"submit": begin + 99 * n, "start": begin + 99 * n, "end": begin + 99 * n + 5} for n in range(300)
        ]
        store(self.home, name, job_table([job | own | {"job_id": f"old{n}"} for n, own in enumerate(times)]))
        train_site(self.home, name)

    def allow(self, settings=""):
        """Several sites share the file, and so the service. Their threads may read it at any time."""
        with _SETTINGS_LOCK:
            self._allow(settings)

    def _allow(self, settings):
        path, table = self.home.path / "jobcast.toml", f"[sites.{self.name}.slurm]\n"
        before, _, after = path.read_text().partition(table)
        others = after.partition("\n[")
        own = (
            f'bin_folder = "{self.cluster.bin}"\nconf = "{self.cluster.conf}"\nhistory_days = 1\n{settings}\n'
        )
        if own.strip() != others[0].strip():
            with replacing(path) as draft:
                draft.write_text(before + table + own + others[1] + others[2])

    def poll(self, allowed=ON):
        self.allow(allowed)
        return poll_slurm(self.home, self.name, self.url)

    def prove(self):
        self.allow(ON)
        return check_soft_limits(self.home, self.name)

    def as_user(self, program, *arguments, runtime=600, check=True, **options):
        environment = self.cluster.environment | {"USER": USER, "RUNTIME": str(runtime)}
        done = subprocess.run(
            [self._own / program, *arguments], env=environment, text=True, capture_output=True, **options
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip() + done.stderr

    def submit(self, *options, runtime=600, script=SCRIPT):
        output = f"--output={self.cluster.folder}/out/%j"
        return self.as_user(
            "sbatch", "--parsable", "--chdir=/tmp", output, *options, input=script, runtime=runtime
        )

    def lowered(self, count, *options, runtime=600):
        """Held jobs that a poll has given a soft limit."""
        jobs = [self.submit("--hold", *options, runtime=runtime) for _ in range(count)]
        polled = self.poll()
        assert self.limits(*jobs) == [SOFT] * count, polled
        return jobs

    def limits(self, *jobs):
        return [self.cluster.job(job, "TimeLimit") for job in jobs]

    def release(self, *jobs):
        self.cluster.run("scontrol", "release", ",".join(jobs))

    def await_begun(self, job):
        """Returns the seconds that the job was told it has."""
        path = self.cluster.folder / "out" / job
        return int(eventually(lambda: path.exists() and path.read_text()).split()[0])

    def await_requeue(self, job):
        eventually(
            lambda: self.cluster.job(job, "RestartCnt") != "0" and self.cluster.job(job, "State") == "PENDING"
        )

    @contextmanager
    def prolog_replaced(self, text):
        """None removes it."""
        path = self.cluster.folder / PROLOG
        path.rename(kept := path.with_suffix(".kept"))
        if text is not None:
            self.cluster.write(PROLOG, text, 0o755)
        try:
            yield
        finally:
            kept.replace(path)

    @contextmanager
    def commands_replaced(self, **does):
        """The real prolog, with these in place of Slurm's commands."""
        folder = self.cluster.folder / "broken"
        folder.mkdir()
        for program, text in does.items():
            self.cluster.write(folder / program, f"#!/bin/sh\n{text}\n", 0o755)
        try:
            with self.prolog_replaced(
                (HOOKS / PROLOG).read_text().replace("FOLDERS=", f"FOLDERS={folder}:", 1)
            ):
                yield
        finally:
            shutil.rmtree(folder)

    @contextmanager
    def reconfigured(self, old, new):
        def load(text):
            self.cluster.conf.write_text(text)
            self.cluster.stop("slurmctld")
            self.cluster.start_controller(keep_jobs=True)

        before = self.cluster.conf.read_text()
        load(before.replace(old, new))
        try:
            yield
        finally:
            load(before)
