"""What a poll costs slurmctld, and how it copes with what Slurm refuses."""

import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from jobcast.pipeline.operations.health import check_health
from jobcast.pipeline.slurm import source
from jobcast.pipeline.slurm.poll import poll_slurm
from jobcast.pipeline.training.train import train_site
from support.service import serving
from support.sites import ending_now, eventually, queueing_jobs, store
from support.slurm.memory_jobs import HOLD
from support.slurm.site import (
    EVERY_CHANGE,
    HEAVY,
    LIGHT,
    LONG,
    Site,
    await_records,
    await_state,
    calls_during,
    hold,
)

POLL = """
from jobcast.home import Home
from jobcast.pipeline.slurm.poll import poll_slurm
poll_slurm(Home(), "new", None)
"""


def read(site):
    return poll_slurm(site.home, site.name, None)


class TestPolls:
    def test_a_poll_dumps_the_queue_once_even_with_every_change_and_a_forecast(self, site, cluster):
        for options in (), ("--array=0-8:2",), ():
            hold(cluster, HEAVY, *options)
        calls = calls_during(cluster, lambda: site.poll(EVERY_CHANGE, "--forecast"))
        assert calls["REQUEST_JOB_INFO"] == 1
        # One look at each job, and one more for the tasks of the array with a step.
        assert calls["REQUEST_JOB_INFO_SINGLE"] == 4
        assert calls["REQUEST_UPDATE_JOB"] == 9
        calls = calls_during(cluster, lambda: site.poll(EVERY_CHANGE))
        assert {name: count for name, count in calls.items() if "JOB" in name} == {"REQUEST_JOB_INFO": 1}

    def test_a_poll_keeps_the_wait_of_an_eligible_job_beside_slurms_estimate(self, cluster, new_home):
        site = Site(cluster, new_home("[service]\nrefresh_seconds = 0.3\n"), "waits").add()
        store(site.home, site.name, ending_now(queueing_jobs(100)))
        train_site(site.home, site.name, targets=["wait"], models=["last_wait"])
        running = cluster.submit(LONG, "-n", "48", "-t", "600")
        await_state(cluster, running, "RUNNING")
        waiting, held = cluster.submit(LIGHT, "-n", "48"), hold(cluster, LIGHT)
        eventually(lambda: cluster.job(waiting, "StartTime") != "N/A")
        with serving(site.home) as url:
            assert poll_slurm(site.home, site.name, url).notes == []
        cluster.run("scancel", running)
        cluster.run("scontrol", "release", held)
        await_records(cluster)
        poll_slurm(site.home, site.name, None)
        health = check_health(site.home, site.name)
        assert health.live["wait"]["jobs"] == 1
        assert health.starts["jobcast"]["jobs"] == 1
        assert health.starts["scheduler"]["median_absolute_error"] > 9 * 3_600

    def test_an_ordinary_user_reads_narrow_windows_and_asks_once_for_a_script(self, site, cluster, new_site):
        """slurmdbd gives such a user at most a day at a time, and slurmctld none of root's scripts."""
        job, commands = hold(cluster, LIGHT), cluster.commands_of("nobody", 65534)
        calls = calls_during(cluster, lambda: new_site.add(days=4, commands=commands))
        assert calls["REQUEST_BATCH_SCRIPT"] > 0
        assert set(site.jobs()["job_id"][:70]) <= set(new_site.jobs()["job_id"])
        assert pd.isna(new_site.job(job)["script"])
        # A poll asks for at most 200, and the queue may list more from earlier tests.
        eventually(lambda: "REQUEST_BATCH_SCRIPT" not in calls_during(cluster, lambda: read(new_site)))
        another = hold(cluster, LIGHT)
        assert calls_during(cluster, lambda: read(new_site))["REQUEST_BATCH_SCRIPT"] == 1
        calls = calls_during(cluster, lambda: subprocess.run([sys.executable, "-P", "-c", POLL], check=True))
        assert calls["REQUEST_JOB_INFO"] == 1
        assert "REQUEST_BATCH_SCRIPT" not in calls
        # With more rights, adding the site again fetches what was refused.
        settings = new_site.home.path / "jobcast.toml"
        settings.write_text(settings.read_text().replace(str(commands), str(cluster.bin)))
        assert new_site.add().job(another)["script"] == LIGHT

    def test_a_slurm_without_json_gives_the_same_jobs(self, site, cluster, new_site):
        started = cluster.submit(LONG, "-p", "gpu", "--gres=gpu:1", "-n", "3", "-t", "30")
        await_state(cluster, started, "RUNNING")
        waiting = hold(cluster, LIGHT, "--comment=two\nlines | 1 PENDING", "-p", "cpu,short")
        array, whole = hold(cluster, HEAVY, "--array=0-38:2%2"), hold(cluster, LONG, "-n1", ":", "-n2")
        ids = [started, waiting, f"{array}_0", f"{array}_38", f"{whole}+0", f"{whole}+1"]
        throttled = cluster.submit(LONG, "--array=1-3%1")
        cluster.await_reason(throttled, "JobArrayTaskLimit")
        plugins = cluster.folder / "plugins"
        plugins.mkdir()
        for plugin in cluster.root.glob("usr/lib/*/slurm-wlm/*.so"):
            if "json" not in plugin.name:
                (plugins / plugin.name).symlink_to(Path("/", plugin.relative_to(cluster.root)))
        cluster.write("no-json.conf", f"{cluster.conf.read_text()}PluginDir={plugins}\n")
        new_site.add(conf=cluster.folder / "no-json.conf")
        polls = []
        assert calls_during(cluster, lambda: polls.append(read(new_site)))["REQUEST_JOB_INFO"] == 1
        assert polls[0].ingests[0].file == "squeue"
        throttles = new_site.home.scheduler_cluster("new").array_throttles
        assert [throttles[each] for each in (array, throttled)] == [2, 1]
        site.poll()
        columns = [
            "submit",
            "start",
            "state",
            "name",
            "user",
            "queue",
            "cpus",
            "gpus",
            "limit_seconds",
            "script",
        ]
        with_json, without = (each.jobs().set_index("job_id").loc[ids, columns] for each in (site, new_site))
        pd.testing.assert_frame_equal(without, with_json)

    def test_the_steps_that_ended_before_a_window_count_too(self, cluster, new_site, monkeypatch):
        """sacct leaves them out. Here the window begins at the end of a job that ran after the large step."""
        monkeypatch.setattr(source, "OVERLAP_SECONDS", 0)
        cluster.write("hold.pl", HOLD)
        script = "#!/bin/sh\nsrun perl hold.pl 1 300\nsleep 2\ntouch stepped\n"
        job = cluster.submit(
            f"{script}until test -e go; do sleep 1; done\n", "--mem=1G", "-Jearly", "--array=1"
        )
        eventually((cluster.folder / "stepped").exists)
        other = cluster.submit("#!/bin/sh\n")
        eventually(lambda: "COMPLETED" in cluster.run("sacct", "-X", f"--jobs={other}").stdout)
        new_site.add()
        cluster.write("go", "")
        await_records(cluster)
        reports = {each.file: each for each in read(new_site).ingests}
        assert "sacct --jobs" in reports
        # The job is not also stored without its usage, which would pass for a monitor that has stopped.
        assert "mem_max_bytes" not in reports["sacct"].profile
        assert new_site.job(f"{job}_1")["mem_max_node_bytes"] > 300 * 2**20
        read(new_site)
        assert "sacct" not in [each.file for each in read(new_site).ingests]

    def test_records_that_reach_slurmdbd_late_are_read(self, cluster, new_site, monkeypatch):
        """slurmdbd moves to a port that sacct knows and slurmctld does not, so slurmctld holds its records back."""
        monkeypatch.setattr(source, "OVERLAP_SECONDS", 0)
        await_records(cluster)
        usual = (cluster.folder / "slurmdbd.conf").read_text()
        cluster.write("moved.conf", cluster.conf.read_text())
        new_site.add(conf=cluster.folder / "moved.conf")

        def move_slurmdbd(port):
            cluster.stop("slurmdbd")
            cluster.write("slurmdbd.conf", f"{usual}DbdPort={port}\n", 0o600)
            cluster.write("moved.conf", f"{cluster.conf.read_text()}AccountingStoragePort={port}\n")
            cluster.start(
                "slurmdbd", "slurmdbd", "-D", ready="SLURM_CONF=moved.conf sacctmgr -n show cluster"
            )

        move_slurmdbd(6900)
        try:
            job = cluster.submit(LIGHT)
            await_state(cluster, job, "COMPLETED")
            ended = time.time()
            eventually(lambda: time.time() > ended + 2)
            read(new_site)
            assert pd.isna(new_site.job(job)["mem_max_bytes"])
        finally:
            move_slurmdbd(6819)
        await_records(cluster)
        read(new_site)
        assert new_site.job(job)["mem_max_bytes"] > 0
