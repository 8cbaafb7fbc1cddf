"""The kinds of job that a big site has, stored, forecast and advised on."""

import re
import time
from datetime import datetime

import pytest

from jobcast.ingest.exports import SACCT_COLUMNS
from support.inputs import jobstats, read
from support.slurm.memory_jobs import SCRIPTS, fullest_node_bytes
from support.slurm.site import LIGHT, LONG, await_records, await_state

MIB = 2**20
EXPORTED = f"--format={','.join(SACCT_COLUMNS)}"


def forecast_of(site):
    return {job["job_id"]: job for job in site.poll("", "--forecast")["forecast"]["jobs"]}


def seconds_until(job, event, quantile="p50"):
    return datetime.fromisoformat(job[event][quantile]).timestamp() - time.time()


def running(cluster, *options):
    job = cluster.submit(LONG, *options)
    await_state(cluster, job, "RUNNING")
    return job


class TestJobs:
    @pytest.mark.parametrize(("name", "option", "cpus"), [("unequal", "mem", 1), ("steps", "mem-per-cpu", 4)])
    def test_memory_advice_covers_the_fullest_nodes_real_peak(
        self, site, cluster, name, option, cpus, monkeypatch
    ):
        peaks = fullest_node_bytes(cluster, name)
        assert len(peaks) == 3
        assert min(peaks.values()) > 500 * MIB
        for job_id, peak in peaks.items():
            # Slurm and the jobs count shared libraries at different moments.
            assert 0.98 * peak <= site.job(job_id)["mem_max_node_bytes"] <= 1.5 * peak
        cluster.write("job.sh", SCRIPTS[name])
        predict = "predict", cluster.folder / "job.sh", "--site", "live", "--user", "root"
        assert "advice" not in site.json(*predict)["mem_max_node"]
        # These jobs ran for seconds, which is enough only because this cluster samples memory every second.
        monkeypatch.setattr("jobcast.models.advising.UNSAMPLED_SECONDS", 2)
        monkeypatch.setattr("jobcast.pipeline.predict.running_service", lambda _: None)
        answer = site.json(*predict)
        advised = re.fullmatch(rf"--{option}=(\d+)([MG])", answer["mem_max_node"]["advice"]["option"])
        node_bytes = cpus * int(advised[1]) * {"M": MIB, "G": 1024 * MIB}[advised[2]]
        assert max(peaks.values()) <= node_bytes <= 2048 * MIB

    def test_each_job_has_its_own_script_and_jobstats_record(self, cluster, new_site):
        """The site is added when the jobs have ended, so that accounting gives all the scripts in one answer."""
        first = cluster.submit("#!/bin/sh\n# first\n")
        posing = f"#!/bin/sh\nexit\nBatch Script for {first}\n{'-' * 80}\n#!/bin/sh\n# not the first\n"
        scripts = {first: "#!/bin/sh\n# first\n"}
        for script in "#!/bin/sh\n# no newline", "#!/bin/sh\n\n# blank \u00e9\n\ntrue\n", posing:
            scripts[cluster.submit(script)] = script
        array = cluster.submit("#!/bin/sh\n# array\n", "--array=1-5:2")
        scripts |= {f"{array}_{task}": "#!/bin/sh\n# array\n" for task in (1, 3, 5)}
        # For a later part of the second of these, sacct prints the first one's script.
        for script in "#!/bin/sh\n# parts\n", "#!/bin/sh\n# other parts\n":
            whole = cluster.submit(script, "-n1", ":", "-n2")
            scripts |= {f"{whole}+{part}": script for part in (0, 1)}
        cluster.run("srun", "--job-name=no script", "true")
        on_gpus = cluster.submit(LIGHT, "--partition=gpu", "--gres=gpu:2", "--hold")
        record = jobstats(
            {"gpu_utilization": {"0": 90, "1": 0}, "gpu_used_memory": {"0": 30 * MIB, "1": MIB}}
        )
        cluster.run("scontrol", "update", f"JobId={on_gpus}", f"AdminComment={record}")
        cluster.run("scontrol", "release", on_gpus)
        await_records(cluster)
        jobs = new_site.add().jobs().set_index("job_id")
        accounted = read(cluster.run("sacct", "--parsable2", f"--jobs={on_gpus}", EXPORTED).stdout).job
        for job in accounted, jobs.loc[on_gpus]:
            assert (job["gpu_busy_share"], job["gpu_mem_max_bytes"]) == (0.45, 30 * MIB)
        assert jobs["energy_joules"].isna().all()
        stored = {job_id: jobs.loc[job_id, "script"].rstrip() for job_id in scripts}
        assert stored == {job_id: script.rstrip() for job_id, script in scripts.items()}
        assert jobs.query("name == 'no script'")["script"].isna().tolist() == [True]

    def test_an_array_with_a_step_and_a_throttle(self, site, cluster):
        array = cluster.submit(LONG, "--array=0-8:2%2", "-t", "30")
        for task in 0, 2:
            await_state(cluster, f"{array}_{task}", "RUNNING")
        forecast = forecast_of(site)
        statuses = {job_id: job["status"] for job_id, job in forecast.items()}
        assert statuses == {f"{array}_{n}": "running" if n < 4 else "waiting" for n in (0, 2, 4, 6, 8)}
        # The cluster has room for all, so only the throttle makes them wait.
        assert forecast[f"{array}_8"]["start"]["p50"] > forecast[f"{array}_4"]["start"]["p50"]
        cluster.run("scancel", array)
        await_records(cluster)
        site.poll()
        tasks = site.jobs().query("array_id == @array")
        assert sorted(tasks["array_index"]) == [0, 2, 4, 6, 8]
        assert set(tasks["state"]) == {"cancelled"}

    def test_a_heterogeneous_job_starts_as_one(self, site, cluster):
        blocker = running(cluster, "-p", "gpu", "-n", "32", "-t", "30")
        whole = cluster.submit(LONG, "-n2", "-t30", ":", "-n4", "-t30", "-p", "gpu")
        forecast = forecast_of(site)
        assert set(forecast) == {blocker, f"{whole}+0", f"{whole}+1"}
        leader, other = forecast[f"{whole}+0"], forecast[f"{whole}+1"]
        assert leader["status"] == other["status"] == "waiting"
        assert leader["start"] == other["start"]
        assert leader["start"]["p50"] >= forecast[blocker]["end"]["p50"]
        cluster.run("scancel", blocker)
        await_state(cluster, whole, "RUNNING")
        cluster.run("scancel", whole)
        await_records(cluster)
        site.poll()
        parts = site.jobs().query("job_id.str.startswith(@whole + '+')")
        assert parts[["job_id", "allocated_cpus", "allocated_queue", "state"]].to_numpy().tolist() == [
            [f"{whole}+0", 2, "cpu", "cancelled"],
            [f"{whole}+1", 4, "gpu", "cancelled"],
        ]

    def test_a_gpu_job_waits_for_gpus_though_cpus_are_free(self, site, cluster):
        both = running(cluster, "-p", "gpu", "--gres=gpu:a100:2", "-t", "30")
        one = cluster.submit(LIGHT, "-p", "gpu", "--gpus=1")
        forecast = forecast_of(site)
        assert forecast[one]["status"] == "waiting"
        assert forecast[one]["start"]["p50"] >= forecast[both]["end"]["p50"] > forecast[one]["submit"]
        assert [site.job(job)["gpus"] for job in (both, one)] == [2, 1]
        cluster.run("scancel", both)
        await_records(cluster)
        site.poll()
        assert site.job(one)[["gpus", "state"]].tolist() == [1, "completed"]

    def test_a_job_that_names_two_partitions_takes_the_one_that_is_free_first(self, site, cluster):
        site.poll()
        blocker = running(cluster, "-p", "gpu", "-n", "32", "-t", "30")
        # Too long for `short`, which comes first, and too wide for it.
        job = cluster.submit(LONG, "-p", "short,gpu", "-n", "20", "-t", "3:00:00")
        forecast = forecast_of(site)
        assert forecast[job]["status"] == "waiting"
        gap = seconds_until(forecast[job], "start") - seconds_until(forecast[blocker], "end")
        assert -0.5 < gap < 300
        cluster.run("scancel", blocker)
        await_state(cluster, job, "RUNNING")
        assert forecast_of(site)[job]["status"] == "running"
        assert sorted(site.job(job)["queue"].split(",")) == ["gpu", "short"]
        assert site.job(job)["allocated_queue"] == "gpu"

    def test_a_job_that_would_run_into_maintenance_starts_after_it(self, site, cluster):
        reservation = "reservation=soon start=now+30minutes duration=120 nodes=ALL users=root flags=maint"
        cluster.run("scontrol", "create", "reservation", *reservation.split())
        try:
            job = cluster.submit(LIGHT)
            cluster.await_reason(job, "maintenance")
            forecast = forecast_of(site)[job]
        finally:
            cluster.run("scancel", "--user=root")
            cluster.run("scontrol", "delete", "reservation=soon")
        assert forecast["status"] == "waiting"
        assert seconds_until(forecast, "start") == pytest.approx(150 * 60, abs=300)

    def test_a_running_job_ends_within_the_limit_in_force(self, site, cluster):
        job = running(cluster, "-t", "600")
        site.poll()
        cluster.update(job, "TimeLimit=2")
        forecast = forecast_of(site)[job]
        assert seconds_until(forecast, "end", "p90") <= 120
        assert site.job(job)[["requested_seconds", "limit_seconds"]].tolist() == [36_000, 120]

    def test_a_qos_may_pass_its_partitions_time_limit(self, site, cluster):
        cluster.run("sacctmgr", "--immediate", "add", "qos", "long", "Flags=PartitionTimeLimit")
        cluster.run("sacctmgr", "--immediate", "modify", "user", "root", "set", "qos+=long")
        too_long = cluster.submit(LONG, "-p", "cpu", "-t", "2-00:00:00")
        cluster.await_reason(too_long, "PartitionTimeLimit")
        blocker = running(cluster, "-n", "48", "-t", "30")
        allowed = cluster.submit_when_accepted(LONG, "--qos=long", "-p", "cpu", "-t", "2-00:00:00")
        forecast = forecast_of(site)
        assert site.home.scheduler_cluster("live").qos_over_max_seconds == ["long"]
        assert forecast[allowed]["status"] == "waiting"
        assert forecast[too_long]["status"] in ("never", "blocked")
        cluster.run("scancel", blocker)
        await_state(cluster, allowed, "RUNNING")
        assert cluster.job(too_long, "State") == "PENDING"
