"""Adding a site, shadow mode, and each kind of change."""

import re
import subprocess
import sys

import pytest

from jobcast.client import jobcast_client
from jobcast.pipeline.operations.health import check_health
from jobcast.schedulers.slurm.controller import Slurm
from jobcast.settings.slurm import SlurmSettings
from jobcast.store.database import open_database
from jobcast.store.served import load_served
from jobcast.store.sites import site_names
from support.docs import ROOT, commands
from support.sites import eventually
from support.slurm.site import HEAVY, LIGHT, LONG, await_records, await_state, hold


def run_client(*arguments, site="live"):
    command = [sys.executable, "-I", "-S", jobcast_client.__file__, *arguments, "--site", site]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


class TestBasics:
    def test_the_cluster_is_of_the_version_that_the_manual_names(self, site, request, capsys):
        met, wanted = site.cluster.version, request.module.VERSION
        with capsys.disabled():
            print(f" [Slurm {met}]", end="")
        assert f"| {wanted}" in (ROOT / "docs" / "slurm.md").read_text()
        # Debian's testing suite moves on.
        assert met >= wanted if wanted == "26.05" else met.startswith(wanted)

    def test_adding_the_site_finds_the_cluster_and_its_jobs_with_scripts_and_usage(self, site):
        found, jobs = site.report, site.jobs()[:64]
        assert found["stored"] == 70
        assert found["quarantined"] == 0
        assert found["lacks"] == found["cautions"] == []
        shape = found["cluster"]
        pools = [(each["cpus"], each["gpus"], each["max_seconds"]) for each in shape["partitions"].values()]
        assert pools == [(48, None, 86_400), (32, 2, 172_800)]
        assert shape["partitions"]["cpu"]["queues"] == ["short"]
        assert shape["sizes"]["short"]["cpus"] == 16
        assert shape["sizes"]["gpu"]["node_memory_bytes"] == 64_000 * 2**20
        assert [(each["name"], each["cpus"]) for each in shape["reservations"]] == [
            ("maint", 48),
            ("maint", 32),
        ]
        assert [(each["per"], each["qos"], each["jobs"]) for each in shape["limits"]] == [
            ("user", "normal", 40)
        ]
        assert site.added.startswith("# Kept by")
        assert jobs["name"].value_counts().to_dict() == {"copy": 32, "think | \u00e9": 32}
        assert set(jobs["state"]) == {"completed"}
        assert set(jobs["script"]) == {LIGHT, HEAVY.replace("hunter2", "[redacted]")}
        assert jobs.query("name == 'copy'")["read_bytes"].median() == pytest.approx(400 * 2**20, rel=0.05)

    def test_an_ordinary_user_is_told_which_rights_it_lacks(self, cluster, monkeypatch):
        monkeypatch.setenv("LOGNAME", "nobody")
        place = {"bin_folder": str(cluster.commands_of("nobody", 65534)), "conf": str(cluster.conf)}
        settings = SlurmSettings(licences="on", licence="io", pool_bytes_per_second=1, **place)
        lacks = " ".join(Slurm(settings).lacks())
        assert "nobody is not a Slurm operator" in lacks
        assert "no licence io" in lacks

    def test_shadow_mode_predicts_and_forecasts_the_queue_and_changes_nothing(self, site, cluster):
        running = cluster.submit(LONG, "-n", "48", "-t", "20")
        await_state(cluster, running, "RUNNING")
        waiting, held = cluster.submit(LIGHT, "-n", "48"), cluster.submit(HEAVY, "--hold", "--array=1-3%2")
        eventually(lambda: cluster.job(waiting, "StartTime") != "N/A")

        def requests():
            return cluster.run("squeue", "--noheader", "--format=%i %l %W %k %y", "--sort=i").stdout

        before, audit = requests(), site.audit()
        polled = site.poll("", "--forecast")
        assert polled["predicted"] == 5
        assert polled["changes"] == {}
        assert requests() == before
        assert site.audit() == audit
        statuses = {job["job_id"]: job["status"] for job in polled["forecast"]["jobs"]}
        blocked = {f"{held}_{task}": "blocked" for task in (1, 2, 3)}
        assert statuses == {running: "running", waiting: "waiting"} | blocked
        assert set(statuses) <= set(load_served(open_database(site.home), "live")["job_id"])
        assert f"{waiting} waiting: start " in run_client("when", waiting)
        cluster.run("scancel", running)
        await_state(cluster, waiting, "COMPLETED")
        site.poll()
        starts = check_health(site.home, "live").starts
        assert starts["jobcast"]["jobs"] == 1
        assert starts["scheduler"]["median_absolute_error"] > 600

    def test_comments_and_limits_with_a_dry_run_an_off_switch_and_an_audit_log(self, site, cluster):
        job = hold(cluster, LIGHT, "--partition=short", "--comment=mine; $(reboot)")
        array = hold(cluster, LIGHT, "--partition=short", "--array=1-4%2")
        elsewhere = hold(cluster, LIGHT)

        def allowed(mode):
            return f'comment = "{mode}"\nlimits = "{mode}"\nlimit_partitions = ["short"]\nlimit_risk = 0.1\n'

        assert site.poll(allowed("dry-run"))["changes"] == {"dry run": 5}
        site.jobcast("slurm", "off", "--site", "live")
        assert site.poll(allowed("on"))["changes"] == {}
        assert cluster.job(job, "Comment") == "mine; $(reboot)"
        assert cluster.job(job, "TimeLimit") == "1:00:00"
        site.jobcast("slurm", "on", "--site", "live")
        assert site.poll(allowed("on"))["changes"] == {"done": 5}
        assert re.fullmatch(r"mine; \$\(reboot\) \[jobcast: runs \d+ s, .*\]", cluster.job(job, "Comment"))
        limits = [cluster.job(each, "TimeLimit") for each in (job, array, elsewhere)]
        assert limits == ["15:00", "15:00", "1:00:00"]
        assert "TimeMin=N/A" in cluster.run("scontrol", "show", "job", job).stdout
        entries = [each for each in site.audit() if each["job_id"] == job and each["action"] == "limits"]
        steps = [(each["old"], each["new"], each["outcome"]) for each in entries]
        assert steps == [("60", "15", "dry run"), ("60", "15", "done")]
        # Run, requeued as a new attempt, and run again: each attempt keeps the user's own request for training.
        cluster.run("scontrol", "release", job)
        await_state(cluster, job, "COMPLETED")
        cluster.run("scontrol", "requeuehold", job)
        await_state(cluster, job, "PENDING")
        assert site.poll(allowed("on"))["changes"] == {}
        cluster.run("scancel", "--user=root")
        await_records(cluster)
        site.poll()
        attempts = site.jobs().query("job_id == @job")
        assert attempts["requested_seconds"].tolist() == [3600, 3600]
        assert attempts["limit_seconds"].tolist() == [900, 900]

    @pytest.mark.parametrize("mode", ["off", "on"])
    def test_two_io_heavy_jobs_run_together_only_without_licences(self, site, cluster, mode):
        heavy = [hold(cluster, HEAVY, *options) for options in ((), ("--licenses=matlab:1",))]
        light = hold(cluster, LIGHT)
        site.poll(f'licences = "{mode}"\npool_bytes_per_second = 20e6\n')
        given = ["iobw:100", "matlab:1,iobw:100"] if mode == "on" else ["(null)", "matlab:1"]
        assert [cluster.job(job, "Licenses") for job in (*heavy, light)] == [*given, "(null)"]
        cluster.run("scontrol", "release", ",".join([*heavy, light]))
        cluster.drain()
        starts, ends = ([cluster.job(job, field) for job in heavy] for field in ("StartTime", "EndTime"))
        assert (max(starts) < min(ends)) == (mode == "off")

    def test_the_commands_in_the_docs(self, site):
        with site.at_a_login_node():
            for _, *words in commands(ROOT / "docs" / "slurm.md"):
                assert site.jobcast(*words).stdout
        assert "mycluster" in site_names(open_database(site.home))
