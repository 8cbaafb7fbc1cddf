"""A real Slurm with four nodes, in namespaces of its own where loopback is the only network.

The cluster's `bin` folder holds Slurm's commands, which work from outside those namespaces too.
"""

import ctypes
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from support.sites import eventually
from support.slurm.trees import INSTALLED, Unavailable, tree_of

HERE = Path(__file__).parent
HOOKS = HERE.resolve().parents[2] / "infra" / "slurm"
PROLOG = "jobcast-prolog.sh"
COMMANDS = (
    *("sacct", "sacctmgr", "sbatch", "scancel", "scontrol"),
    *("sdiag", "sinfo", "squeue", "srun", "sshare"),
)
NODES = ("c1", "c2", "c3", "g1")

ACCOUNTING_CONF = """
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass={folder}/munge.socket
AccountingStoreFlags=job_script,job_comment
AccountingStorageEnforce=limits,qos
AccountingStorageTRES=gres/gpu,gres/gpu:a100
"""
SLURMDBD_CONF = """
AuthInfo=socket={folder}/munge.socket
DbdHost=localhost
SlurmUser=root
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
MaxQueryTimeRange=1-00:00:00
"""
IDLE_HOOKS = {
    "job_submit.lua": ["slurm_job_submit", "slurm_job_modify"],
    "cli_filter.lua": ["slurm_cli_setup_defaults", "slurm_cli_pre_submit", "slurm_cli_post_submit"],
}


class Cluster:
    def __init__(self, root, folder, stack):
        self.root, self.folder, self._stack = root, Path(folder), stack
        self.conf, self._daemons = self.folder / "slurm.conf", {}
        self.environment = {"SLURM_CONF": str(self.conf), "HOME": folder, "USER": "root", "TZ": "UTC"}
        self.environment |= {"PATH": "/usr/sbin:/usr/bin", "LANG": "C.UTF-8"}
        self.folder.chmod(0o755)
        (self.folder / "root").mkdir()
        self.write("hosts", "127.0.0.1 localhost head\n")
        command = ["unshare", "--net", "--uts", "--mount", "--pid", "--fork", "--kill-child"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        holder = subprocess.Popen([*command, HERE / "enter-root", root, folder], text=True, **pipes)
        stack.callback(self._wait_for_daemons)
        stack.enter_context(holder)
        if (said := holder.stdout.readline().strip()) != "ready":
            raise Unavailable(f"this machine allows no private namespaces: {said}")
        self._first = psutil.Process(holder.pid).children()[0].pid
        self._inside = [
            shutil.which("nsenter"),
            f"--target={self._first}",
            "--net",
            "--uts",
            "--mount",
            "--pid",
        ]
        self._inside += ["--root", f"--wd=/proc/{self._first}/root{folder}"]
        self.bin = self.commands_of("root", 0)

    def _wait_for_daemons(self):
        for daemon in self._daemons.values():
            daemon.wait()

    def write(self, name, text, mode=0o644):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(mode)

    def commands_of(self, user, uid):
        """A folder of Slurm's commands that run as this user."""
        folder = self.folder / f"bin-{user}"
        folder.mkdir(exist_ok=True)
        inside = " ".join([*self._inside, f"--setuid={uid}", f"--setgid={uid}"])
        for name in COMMANDS:
            self.write(folder / name, f'#!/bin/sh\nexec {inside} /usr/bin/{name} "$@"\n', 0o755)
        return folder

    def run(self, *command, check=True, **options):
        """Runs a program of the cluster's tree, in the cluster's folder."""
        command = [*self._inside, *map(str, command)]
        done = subprocess.run(
            command, capture_output=True, text=True, env=self.environment, timeout=300, **options
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def start(self, name, *command, ready):
        with (self.folder / f"{name}.log").open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            own = subprocess.Popen([*self._inside, *command], env=self.environment, **streams)
        self._daemons[name] = own
        eventually(lambda: own.poll() or self.run("sh", "-c", ready, check=False).returncode == 0)
        assert own.poll() is None, (self.folder / f"{name}.log").read_text()

    def stop(self, name):
        own = self._daemons.pop(name)
        psutil.Process(own.pid).children()[0].terminate()
        own.wait(120)

    def start_controller(self, keep_jobs=False):
        options = () if keep_jobs else ("-c",)
        self.start("slurmctld", "slurmctld", "-D", *options, ready="scontrol ping | grep -q UP")

    @contextmanager
    def another(self, name, more_conf, *files):
        """A second cluster's controller, with the same slurmdbd and a copy of `files`. Yields its slurm.conf."""
        folder = self.folder / name
        folder.mkdir()
        for file in files:
            shutil.copy(self.folder / file, folder)
        shared = re.findall(
            r"(?m)^(?:SlurmctldHost|AuthInfo|Proctrack|Mpi|Accounting.*(?:Type|Host|Pass)).*",
            self.conf.read_text(),
        )
        own = [
            f"ClusterName={name}",
            "SlurmctldPort=6830",
            f"StateSaveLocation={folder}",
            "MailProg=/bin/true",
        ]
        own += [f"SlurmctldPidFile={folder}/pid", f"SlurmdSpoolDir={folder}/spool", "FirstJobId=5000"]
        conf = folder / "slurm.conf"
        conf.write_text("\n".join([*shared, *own, more_conf]))
        self.run("sacctmgr", "--immediate", "add", "cluster", name)
        variable = f"SLURM_CONF={conf}"
        self.start(
            name, "env", variable, "slurmctld", "-D", "-c", ready=f"{variable} scontrol ping | grep -q UP"
        )
        try:
            yield conf
        finally:
            self.stop(name)

    @contextmanager
    def network(self):
        """Puts this thread, and whatever it starts, on the cluster's loopback, where the hooks look for jobcast."""
        libc = ctypes.CDLL(None, use_errno=True)

        def join(namespace):
            assert libc.setns(namespace.fileno(), 0) == 0, os.strerror(ctypes.get_errno())

        with (
            Path("/proc/thread-self/ns/net").open() as ours,
            Path(f"/proc/{self._first}/ns/net").open() as its,
        ):
            join(its)
            try:
                yield
            finally:
                join(ours)

    def submit(self, script, *options):
        return self.run("sbatch", "--parsable", "--output=/dev/null", *options, input=script).stdout.strip()

    def submit_when_accepted(self, script, *options):
        """slurmctld learns of a change in accounting, such as a new QOS, a moment after it is made."""
        eventually(
            lambda: self.run("sbatch", "--test-only", "--wrap=true", options[0], check=False).returncode == 0
        )
        return self.submit(script, *options)

    def await_reason(self, job_id, reason):
        eventually(lambda: reason in self.job(job_id, "Reason"))

    def job(self, job_id, field):
        return self.run(
            "squeue", "--noheader", "--states=all", f"--jobs={job_id}", f"--Format={field}:0"
        ).stdout.strip()

    def update(self, job_id, *changes):
        self.run("scontrol", "update", f"JobId={job_id}", *changes)

    def drain(self, cancel=False):
        if cancel:
            self.run("scancel", "--user=root")
        eventually(lambda: not self.run("squeue", "--noheader").stdout, 300)

    def set_hooks(self, *names, settings=""):
        """Installs these of jobcast's hooks, and idle ones for the others."""
        top = "local SETTINGS = [["
        hook = (HOOKS / "jobcast.lua").read_text().replace(top, f"{top}\n{settings}", 1)
        for name, functions in IDLE_HOOKS.items():
            idle = "".join(f"function {function}() return slurm.SUCCESS end\n" for function in functions)
            path = self.folder / name
            # slurmctld reloads its script only when the time of change has moved on by a second.
            changed = path.stat().st_mtime + 2 if path.exists() else None
            path.write_text(hook if name in names else idle)
            if changed:
                os.utime(path, (max(changed, path.stat().st_mtime),) * 2)


def _start_munge(cluster):
    cluster.write("munge.key", os.urandom(64).hex(), 0o600)
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    options = [f"--{option}={cluster.folder}/munge.{end}" for option, end in files.items()]
    cluster.start("munged", "munged", "--foreground", "--force", *options, ready="munge -n -S munge.socket")


def _start_accounting(cluster):
    folder = cluster.folder
    cluster.write("slurmdbd.conf", SLURMDBD_CONF.format(folder=folder), 0o600)
    options = ["--no-defaults", "--user=root", f"--datadir={folder}/database"]
    options += ["--innodb-flush-log-at-trx-commit=0"]
    cluster.run("mariadb-install-db", *options, "--skip-test-db", "--auth-root-authentication-method=normal")
    options += [f"--socket={folder}/database.socket", "--bind-address=127.0.0.1"]
    # With snapshot isolation, slurmdbd dies when two of its writes meet.
    options += ["--character-set-server=utf8mb4", "--loose-innodb-snapshot-isolation=OFF"]
    cluster.start("mariadbd", "mariadbd", *options, ready="mariadb-admin --no-defaults -h 127.0.0.1 ping")
    cluster.start("slurmdbd", "slurmdbd", "-D", ready="sacctmgr -n show cluster")
    cluster.run("sacctmgr", "--immediate", "add", "cluster", "test")


def _start_slurm(cluster, version, accounting, prolog):
    conf = (HERE / "slurm.conf").read_text() + (ACCOUNTING_CONF if accounting else "")
    if prolog:
        shutil.copy(HOOKS / PROLOG, cluster.folder)
        # A requeued job waits until its credential has expired, by default for 2 minutes.
        conf = (
            re.sub(r"(?m)^AuthInfo=.*", r"\g<0>,cred_expire=10", conf)
            + f"PrologSlurmctld={{folder}}/{PROLOG}\n"
        )
    cluster.write("slurm.conf", conf.format(folder=cluster.folder))
    # No cgroup is used. The oldest Slurm cannot be told so, but its plugin for version 1 touches none by itself.
    cluster.write("cgroup.conf", f"CgroupPlugin={'cgroup/v1' if version == INSTALLED else 'disabled'}\n")
    gpus = [f"NodeName=g1 Name=gpu Type=a100 File=/dev/{stand_in}\n" for stand_in in ("zero", "full")]
    cluster.write("gres.conf", "".join(gpus))
    cluster.set_hooks()
    _start_munge(cluster)
    if accounting:
        _start_accounting(cluster)
    cluster.start_controller()
    for node in NODES:
        cluster.start(node, "slurmd", "-D", "-N", node, ready="true")
    states = f"sinfo --noheader --nodes={','.join(NODES)} --format=%T"
    eventually(lambda: set(cluster.run(*states.split()).stdout.split()) == {"idle"})


@contextmanager
def real_slurm(version=INSTALLED, accounting=True, prolog=False):
    """Where that version cannot be run, the test fails in CI and is skipped elsewhere.

    `prolog` installs jobcast's PrologSlurmctld.
    """
    with ExitStack() as stack:
        try:
            if os.geteuid() != 0:
                raise Unavailable("it needs root")
            root = tree_of(version)
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="jobcast-slurm-", dir="/tmp"))
            cluster = Cluster(root, folder, stack)
        except Unavailable as reason:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no real Slurm {version}: {reason}")
        _start_slurm(cluster, version, accounting, prolog)
        cluster.version = cluster.run("sinfo", "--version").stdout.split()[-1]
        yield cluster
