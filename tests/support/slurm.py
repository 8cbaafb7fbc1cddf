"""A real one-node Slurm with accounting, in network, host-name and mount namespaces of its own."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support.sites import eventually

PROGRAMS = ("unshare", "nsenter", "ip", "munged", "mariadbd", "slurmdbd", "slurmctld", "slurmd")
HOOKS = Path(__file__).resolve().parents[2] / "infra" / "slurm"

SLURM_CONF = """
ClusterName=test
SlurmctldHost=node01(127.0.0.1)
SlurmUser=root
AuthInfo=socket={0}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/spool
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=bf_interval=2,bf_resolution=10,bf_licenses,batch_sched_delay=0,sched_interval=2
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass={0}/munge.socket
AccountingStoreFlags=job_script,job_comment
Licenses=iobw:100,matlab:5
KillWait=1
ReturnToService=2
JobSubmitPlugins=lua
CliFilterPlugins=lua
NodeName=node01 NodeAddr=127.0.0.1 CPUs=16 RealMemory=16000
PartitionName=batch Nodes=node01 Default=YES MaxTime=1-00:00:00
PartitionName=debug Nodes=node01 MaxTime=02:00:00
"""
SLURMDBD_CONF = """
AuthInfo=socket={0}/munge.socket
DbdHost=localhost
SlurmUser=root
PidFile={0}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""
IDLE_HOOKS = {
    "job_submit.lua": ["slurm_job_submit", "slurm_job_modify"],
    "cli_filter.lua": ["slurm_cli_setup_defaults", "slurm_cli_pre_submit", "slurm_cli_post_submit"],
}


class Cluster:
    """`run` and `start` work inside the namespaces, where loopback is the only network."""

    def __init__(self, folder, stack):
        self.folder, self._stack = Path(folder), stack
        self.environment = os.environ | {"SLURM_CONF": f"{folder}/slurm.conf", "HOME": folder, "USER": "root"}
        self.environment.pop("XDG_RUNTIME_DIR", None)
        # Without a second address on lo, Slurm resolves none at all.
        set_up = "ip link set lo up && ip addr add 127.0.0.2/8 dev lo && hostname node01"
        (self.folder / "hosts").write_text("127.0.0.1 localhost node01\n")
        set_up += f" && mount --bind {folder}/hosts /etc/hosts && echo && read _"
        command = ["unshare", "--net", "--uts", "--mount", "sh", "-c", set_up]
        holder = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        if not holder.stdout.readline():
            _unavailable("this machine allows no private network namespace")
        self.inside = ["nsenter", f"--target={holder.pid}", "--net", "--uts", "--mount", f"--wd={folder}"]

    def run(self, *command, check=True, **options):
        command = [*self.inside, *map(str, command)]
        done = subprocess.run(
            command, capture_output=True, text=True, env=self.environment, timeout=300, **options
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    @contextmanager
    def started(self, name, *command):
        tether = [sys.executable, "-P", "-m", "jobcast.pipeline.operations.tether"]
        with (self.folder / f"{name}.log").open("a") as log:
            options = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log, "start_new_session": True}
            with subprocess.Popen(
                [*self.inside, *tether, *map(str, command)], env=self.environment, **options
            ) as own:
                yield own

    def start(self, program, *arguments, ready):
        own = self._stack.enter_context(self.started(program, program, *arguments))
        eventually(lambda: own.poll() or self.run("sh", "-c", ready, check=False).returncode == 0)
        assert own.poll() is None, (self.folder / f"{program}.log").read_text()

    def submit(self, script, *options):
        return self.run("sbatch", "--parsable", "--output=/dev/null", *options, input=script).stdout.strip()

    def job(self, job_id, field):
        return self.run(
            "squeue", "--noheader", "--states=all", f"--jobs={job_id}", f"--Format={field}:0"
        ).stdout.strip()

    def drain(self, cancel=False):
        if cancel:
            self.run("scancel", "--user=root")
        eventually(lambda: not self.run("squeue", "--noheader").stdout, 300)

    def set_hooks(self, *names, settings=""):
        """Installs these of jobcast's hooks, and idle ones for the others."""
        shutil.copy(HOOKS / "jobcast.lua", self.folder)
        (self.folder / "jobcast_settings.lua").write_text(f"return {{ {settings} }}")
        for name, functions in IDLE_HOOKS.items():
            idle = "".join(f"function {function}() return slurm.SUCCESS end\n" for function in functions)
            path = self.folder / name
            # slurmctld reloads its script only when the time of change has moved on by a second.
            changed = path.stat().st_mtime + 2 if path.exists() else None
            path.write_text((HOOKS / name).read_text() if name in names else idle)
            if changed:
                os.utime(path, (max(changed, path.stat().st_mtime),) * 2)


def _unavailable(reason):
    (pytest.fail if os.environ.get("CI") and os.geteuid() == 0 else pytest.skip)(f"no real Slurm: {reason}")


@contextmanager
def real_slurm():
    if os.geteuid() != 0:
        _unavailable("it needs root")
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        _unavailable(f"{', '.join(missing)} not installed")
    with tempfile.TemporaryDirectory(prefix="jobcast-slurm-", dir="/tmp") as folder, ExitStack() as stack:
        cluster = Cluster(folder, stack)
        cluster.folder.chmod(0o755)
        for name, content, mode in [
            ("slurm.conf", SLURM_CONF.format(folder).encode(), 0o644),
            ("slurmdbd.conf", SLURMDBD_CONF.format(folder).encode(), 0o600),
            ("munge.key", os.urandom(128), 0o600),
        ]:
            (cluster.folder / name).write_bytes(content)
            (cluster.folder / name).chmod(mode)
        cluster.set_hooks()
        files = [
            f"--{option}={folder}/munge.{end}" for option, end in (("socket", "socket"), ("key-file", "key"))
        ]
        files += [f"--{kind}-file={folder}/munge.{kind}" for kind in ("pid", "seed")]
        cluster.start("munged", "--foreground", "--force", *files, ready="munge -n -S munge.socket")
        database = [
            "--no-defaults",
            "--user=root",
            f"--datadir={folder}/database",
            "--innodb-flush-log-at-trx-commit=0",
        ]
        cluster.run(
            "mariadb-install-db", *database, "--skip-test-db", "--auth-root-authentication-method=normal"
        )
        database += [
            f"--socket={folder}/database.socket",
            "--bind-address=127.0.0.1",
            "--character-set-server=utf8mb4",
        ]
        cluster.start("mariadbd", *database, ready="mariadb-admin --no-defaults -h 127.0.0.1 ping")
        cluster.start("slurmdbd", "-D", ready="sacctmgr -n show cluster")
        cluster.run("sacctmgr", "--immediate", "add", "cluster", "test")
        cluster.start("slurmctld", "-D", "-c", ready="scontrol ping | grep -q UP")
        cluster.start("slurmd", "-D", "-N", "node01", ready="sinfo -h -o %T | grep -qx idle")
        try:
            yield cluster
        finally:
            cluster.drain(cancel=True)
