"""jobcast on a real slurmctld, slurmd and slurmdbd."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobcast.client import jobcast_client
from jobcast.pipeline.operations.health import check_health
from jobcast.pipeline.operations.processes import announced_url
from jobcast.pipeline.training.manual import promote_family
from jobcast.pipeline.training.train import train_site
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from jobcast.store.served import load_served
from jobcast.store.sites import site_names
from support.command import JOBCAST
from support.docs import ROOT, commands
from support.sites import eventually
from support.slurm import real_slurm

pytestmark = pytest.mark.stack

SETTINGS = """# Kept by `site add`.
[service]
refresh_seconds = 0.3

[defaults.training]
targets = ["runtime", "read_bytes", "write_bytes"]
models = ["rf"]
"""
HEAVY = """#!/bin/sh
#SBATCH -J copy -t 60
export API_TOKEN=hunter2
dd if=/dev/zero of=/dev/null bs=1M count=400
sleep 4
"""
LIGHT = "#!/bin/sh\n#SBATCH -J 'think | \u00e9' -t 60\nsleep 3\n"
LONG = "#!/bin/sh\nsleep 600\n"
HOOK_SETTINGS = 'site = "live", deadline_seconds = 2, pause_seconds = 600, '


class Site:
    def __init__(self, cluster, home):
        self.cluster, self.home = cluster, home
        cluster.environment["JOBCAST_HOME"] = str(home.path)

    def jobcast(self, *arguments):
        return json.loads(self.cluster.run(JOBCAST, *arguments, "--json").stdout)

    def poll(self, allowed="", *options):
        (self.home.path / "jobcast.toml").write_text(self.added + allowed)
        return self.jobcast("slurm", "poll", "--site", "live", *options)

    def jobs(self):
        return load_jobs(open_database(self.home), "live")


@pytest.fixture(scope="module")
def served_site(new_home):
    with real_slurm() as cluster:
        site = Site(cluster, new_home(SETTINGS))
        for _ in range(2):
            for script in HEAVY, LIGHT:
                cluster.submit(script, "--array=1-16")
        cluster.drain()
        cluster.run("sacctmgr", "--immediate", "modify", "qos", "normal", "set", "MaxJobsPU=40")
        cluster.run(
            "scontrol",
            "create",
            "reservation",
            "reservation=maint",
            "start=now+3days",
            "duration=60",
            "nodes=ALL",
            "users=root",
            "flags=maint",
        )
        eventually(lambda: cluster.run("sacct", "-aXn", "-o", "state").stdout.count("COMPLETED") == 64)
        site.first_report = site.jobcast("site", "add", "live", "--slurm", "--days", "7")
        site.added = (site.home.path / "jobcast.toml").read_text() + "\n"
        train_site(site.home, "live")
        for target in "runtime", "read_bytes", "write_bytes":
            promote_family(site.home, "live", target, "rf")
        with cluster.started("service", JOBCAST, "serve"):
            eventually(lambda: announced_url(site.home, "service"))
            yield site


@pytest.fixture
def site(served_site):
    yield served_site
    served_site.cluster.set_hooks()
    served_site.cluster.drain(cancel=True)
    (served_site.cluster.folder / ".jobcast-paused").unlink(missing_ok=True)


def test_adding_the_site_finds_the_cluster_and_its_jobs_with_scripts_and_usage(site):
    found, jobs = site.first_report, site.jobs()[:64]
    assert (found["stored"], found["quarantined"], found["lacks"]) == (64, 0, [])
    shape = found["cluster"]
    assert [(each["cpus"], each["max_seconds"], each["queues"]) for each in shape["partitions"].values()] == [
        (16, 86_400, ["debug"])
    ]
    assert [(each["name"], each["cpus"]) for each in shape["reservations"]] == [("maint", 16)]
    assert [(each["per"], each["qos"], each["jobs"]) for each in shape["limits"]] == [("user", "normal", 40)]
    assert site.added.startswith("# Kept by")
    heavy = jobs[jobs["name"] == "copy"]
    assert (set(jobs["name"]), set(jobs["state"]), len(heavy)) == (
        {"copy", "think | \u00e9"},
        {"completed"},
        32,
    )
    assert set(jobs["script"]) == {LIGHT, HEAVY.replace("hunter2", "[redacted]")}
    assert heavy["read_bytes"].median() == pytest.approx(400 * 2**20, rel=0.05)


def test_an_ordinary_user_is_told_which_rights_it_lacks(site):
    code = """if True:
        import os
        from jobcast.schedulers.slurm.controller import Slurm, SlurmSettings
        os.environ["USER"] = os.environ["LOGNAME"] = "nobody"
        os.setuid(65534)
        print(Slurm(SlurmSettings(licences="on", licence="io", pool_bytes_per_second=1)).lacks())
    """
    lacks = site.cluster.run(sys.executable, "-c", code).stdout
    assert "nobody is not a Slurm operator" in lacks
    assert "no licence io" in lacks


def test_shadow_mode_predicts_and_forecasts_the_queue_and_changes_nothing(site):
    cluster = site.cluster
    running = cluster.submit(LONG, "-n", "16", "-t", "20")
    waiting, held = cluster.submit(LIGHT, "-n", "16"), cluster.submit(HEAVY, "--hold", "--array=1-3%2")
    eventually(lambda: cluster.job(waiting, "StartTime") != "N/A")

    def requests():
        return cluster.run("squeue", "--noheader", "--format=%i %l %W %k %y", "--sort=i").stdout

    before, polled = requests(), site.poll("", "--forecast")
    assert (polled["predicted"], polled["changes"], requests()) == (5, {}, before)
    assert site.jobcast("slurm", "audit", "--site", "live") == []
    statuses = {job["job_id"]: job["status"] for job in polled["forecast"]["jobs"]}
    assert statuses == {running: "running", waiting: "waiting"} | {
        f"{held}_{n}": "blocked" for n in (1, 2, 3)
    }
    assert set(statuses) <= set(load_served(open_database(site.home), "live")["job_id"])
    client = [sys.executable, "-I", "-S", jobcast_client.__file__]
    assert f"{waiting} waiting: start " in cluster.run(*client, "when", waiting, "--site", "live").stdout
    cluster.run("scancel", running)
    eventually(lambda: cluster.job(waiting, "State") == "COMPLETED")
    site.poll()
    starts = check_health(site.home, "live").starts
    assert starts["jobcast"]["jobs"] == 1
    assert starts["scheduler"]["median_absolute_error"] > 600


def test_comments_and_limits_with_a_dry_run_an_off_switch_and_an_audit_log(site):
    cluster = site.cluster
    job = cluster.submit(LIGHT, "--hold", "--partition=debug", "--comment=mine; $(reboot)")
    array = cluster.submit(LIGHT, "--hold", "--partition=debug", "--array=1-4%2")
    elsewhere = cluster.submit(LIGHT, "--hold")

    def allowed(mode):
        return f'comment = "{mode}"\nlimits = "{mode}"\nlimit_partitions = ["debug"]\nlimit_risk = 0.1\n'

    assert site.poll(allowed("dry-run"))["changes"] == {"dry run": 5}
    cluster.run(JOBCAST, "slurm", "off", "--site", "live")
    assert site.poll(allowed("on"))["changes"] == {}
    assert (cluster.job(job, "Comment"), cluster.job(job, "TimeLimit")) == ("mine; $(reboot)", "1:00:00")
    cluster.run(JOBCAST, "slurm", "on", "--site", "live")
    assert site.poll(allowed("on"))["changes"] == {"done": 5}
    assert re.fullmatch(r"mine; \$\(reboot\) \[jobcast: runs \d+ s, .*\]", cluster.job(job, "Comment"))
    assert [cluster.job(each, "TimeLimit") for each in (job, array, elsewhere)] == [
        "15:00",
        "15:00",
        "1:00:00",
    ]
    assert "TimeMin=N/A" in cluster.run("scontrol", "show", "job", job).stdout
    entries = [each for each in site.jobcast("slurm", "audit", "--site", "live") if each["job_id"] == job]
    assert [
        (each["old"], each["new"], each["outcome"]) for each in entries if each["action"] == "limits"
    ] == [
        ("60", "15", "dry run"),
        ("60", "15", "done"),
    ]
    # Run, requeued as a new attempt, and run again: each attempt keeps the user's own request for training.
    cluster.run("scontrol", "release", job)
    eventually(lambda: cluster.job(job, "State") == "COMPLETED")
    cluster.run("scontrol", "requeuehold", job)
    assert site.poll(allowed("on"))["changes"] == {}
    assert site.jobs().query("job_id == @job")["requested_seconds"].tolist() == [3600, 3600]


@pytest.mark.parametrize("mode", ["off", "on"])
def test_two_io_heavy_jobs_run_together_only_without_licences(site, mode):
    cluster = site.cluster
    heavy = [cluster.submit(HEAVY, "--hold", *options) for options in ((), ("--licenses=matlab:1",))]
    light = cluster.submit(LIGHT, "--hold")
    site.poll(f'licences = "{mode}"\npool_bytes_per_second = 20e6\n')
    expected = (
        ["iobw:100", "matlab:1,iobw:100", "(null)"] if mode == "on" else ["(null)", "matlab:1", "(null)"]
    )
    assert [cluster.job(job, "Licenses") for job in (*heavy, light)] == expected
    cluster.run("scontrol", "release", ",".join([*heavy, light]))
    cluster.drain()
    starts, ends = ([cluster.job(job, field) for job in heavy] for field in ("StartTime", "EndTime"))
    assert (max(starts) < min(ends)) == (mode == "off")


def test_the_hooks_advise_and_chain_with_the_sites_own(site):
    cluster = site.cluster
    (cluster.folder / "own.lua").write_text("""
        function slurm_job_submit(job)
            if job.name == "forbidden" then return slurm.ERROR end
            job.comment = "ours"
            return slurm.SUCCESS
        end
        function slurm_job_modify() return slurm.SUCCESS end
    """)
    (cluster.folder / "job.sh").write_text(LIGHT + '# "quoted" \\ \t\n')
    chained = f'write_comment = true, chain = "{cluster.folder}/own.lua"'
    cluster.set_hooks("job_submit.lua", "cli_filter.lua", settings=HOOK_SETTINGS + chained)
    done = cluster.run("sbatch", "--hold", "job.sh")
    assert re.fullmatch(r"jobcast: a job like this runs \d+ s, .* --time=5 should be enough.*\n", done.stderr)
    assert re.fullmatch(r"ours \[jobcast: runs \d+ s, .*\]", cluster.job(done.stdout.split()[-1], "Comment"))
    assert cluster.run("sbatch", "-J", "forbidden", "job.sh", check=False).returncode != 0
    printed = cluster.run(
        sys.executable, "-I", "-S", jobcast_client.__file__, "predict", "job.sh", "--site", "live"
    )
    assert re.match(r"runtime: 0:00:0\d .*; ask for 0:05:00\nreads: ", printed.stdout)


HUNG = """
import socket, sys, time
listener, held = socket.create_server(("127.0.0.1", 3999)), []
print("listening", flush=True)
while True:
    held.append(listener.accept())
    print("asked", flush=True)
"""


@pytest.mark.parametrize("hook", ["job_submit.lua", "cli_filter.lua"])
def test_with_the_service_hung_or_down_every_job_is_accepted_and_few_deadlines_are_waited_for(site, hook):
    """Waiting is counted in connections left hanging; `benchmarks/slurm_hooks.py` times it."""
    cluster, log = site.cluster, site.cluster.folder / f"hung-{hook}.log"
    (cluster.folder / "job.sh").write_text(LIGHT)

    def submit_30():
        with ThreadPoolExecutor(30) as pool:
            accepted = pool.map(lambda _: cluster.run("sbatch", "--hold", "job.sh").stdout, range(30))
        assert len(set(accepted)) == 30
        return log.read_text().count("asked")

    cluster.set_hooks(hook, settings=HOOK_SETTINGS + "port = 3999")
    with cluster.started(f"hung-{hook}", sys.executable, "-c", HUNG):
        eventually(lambda: "listening" in log.read_text())
        # In the controller calls take turns, so only the first may wait. Each sbatch waits side by side.
        asked = submit_30()
        assert asked == 1 if hook == "job_submit.lua" else 1 <= asked <= 30
        assert submit_30() == asked
    (cluster.folder / ".jobcast-paused").unlink(missing_ok=True)
    cluster.set_hooks(hook, settings=HOOK_SETTINGS + "port = 3999")
    assert submit_30() == asked


def test_the_commands_in_the_docs(site):
    (site.home.path / "jobcast.toml").write_text(site.added)
    for _, *words in commands(ROOT / "docs" / "slurm.md"):
        assert site.cluster.run(JOBCAST, *words).stdout
    assert "mycluster" in site_names(open_database(site.home))
