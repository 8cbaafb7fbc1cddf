"""Clusters that are set up otherwise than the one that the other tests share."""

import re

import pandas as pd

from jobcast.pipeline.slurm.poll import poll_slurm
from support.service import call
from support.sites import eventually
from support.slurm import real_slurm
from support.slurm.site import EVERY_CHANGE, LIGHT, LONG, PORT, SETTINGS, Site, await_state, hold

BIG_NODES = """
JobAcctGatherType=jobacct_gather/cgroup
NodeName=big[1-2] NodeHostname=head NodeAddr=127.0.0.1 Port=[17101-17102] CPUs=1024
PartitionName=whole Nodes=big[1-2] Default=YES OverSubscribe=EXCLUSIVE
"""


class TestSetups:
    def test_whole_nodes_of_1024_cpus_and_memory_that_counts_the_file_cache(self, cluster, new_site):
        with cluster.another("big", BIG_NODES) as conf:
            report = new_site.add(conf=conf).report
        partition = report["cluster"]["partitions"]["whole"]
        assert partition["cpus"] == 2048
        assert partition["whole_node_cpus"] == 1024
        assert report["cluster"]["sizes"]["whole"]["node_memory_bytes"] is None
        assert "no_file_cache" in " ".join(report["cautions"])

    def test_no_other_clusters_jobs_come_in_and_no_variable_hides_ours(self, cluster, new_site, monkeypatch):
        def shown(*command, conf):
            return cluster.run("env", f"SLURM_CONF={conf}", *command).stdout

        ours = hold(cluster, LIGHT, "--job-name=ours")
        cluster.write("federated.conf", f"{cluster.conf.read_text()}FederationParameters=fed_display\n")
        federated = cluster.folder / "federated.conf"
        with cluster.another("sister", BIG_NODES) as conf:
            cluster.run("sacctmgr", "--immediate", "add", "federation", "both", "clusters=test,sister")
            try:
                eventually(lambda: "Synced:Yes" in shown("scontrol", "show", "federation", conf=conf))
                shown("sbatch", "--hold", "--clusters=sister", "--job-name=theirs", "--wrap=true", conf=conf)
                eventually(lambda: "theirs" in shown("squeue", conf=federated))
                assert "whole" in shown("sinfo", conf=federated)
                variables = {"SLURM_CLUSTERS": "sister", "SQUEUE_USERS": "nobody", "SACCT_FORMAT": "JobID"}
                variables |= {
                    "SLURM_TIME_FORMAT": "relative",
                    "SCONTROL_FEDERATION": "1",
                    "SINFO_PARTITION": "gpu",
                }
                for name, value in variables.items():
                    monkeypatch.setenv(name, value)
                report = new_site.add(conf=federated).report
            finally:
                cluster.run("sacctmgr", "--immediate", "delete", "federation", "both")
        assert list(report["cluster"]["partitions"]) == ["cpu", "gpu"]
        assert new_site.job(ours)["state"] == "pending"
        assert "theirs" not in set(new_site.jobs()["name"])

    def test_day_one_with_no_slurmdbd(self, request, new_home):
        """Finished jobs are learned from the queue. With 40 of them and no champion, nothing is said or changed."""
        with real_slurm(request.module.VERSION, accounting=False) as cluster, cluster.network():
            cluster.submit(LIGHT, "--array=1-40")
            cluster.drain()
            site = Site(cluster, new_home(SETTINGS), "live").add()
            assert "no slurmdbd" in site.report["lacks"][0]
            jobs = site.jobs()
            assert jobs["state"].tolist() == ["completed"] * 40
            assert (jobs["end"] - jobs["start"]).min() >= 3
            assert set(jobs["requested_seconds"]) == {3600}
            with site.served():
                settings = 'site = "live", deadline_seconds = 20, write_comment = true, tell_user = true'
                cluster.set_hooks("job_submit.lua", "cli_filter.lua", settings=settings)
                cluster.write("job.sh", LIGHT)
                before = predictions_served()
                done = cluster.run("sbatch", "--hold", "job.sh")
                eventually(lambda: predictions_served() == before + 2)
                assert done.stderr == ""
                polled = site.poll(EVERY_CHANGE)
            assert polled["predicted"] == 1
            assert polled["changes"] == {}
            assert cluster.job(done.stdout.split()[-1], "Comment") == "(null)"

    def test_a_running_job_that_vanishes_without_a_record_stops_running(self, request, home):
        with real_slurm(request.module.VERSION, accounting=False) as cluster:
            job = cluster.submit(LONG)
            await_state(cluster, job, "RUNNING")
            site = Site(cluster, home, "live").add()
            assert site.job(job)[["state", "script"]].tolist() == ["running", LONG]
            cluster.stop("slurmctld")
            cluster.start_controller()
            poll_slurm(site.home, "live", None)
            assert pd.isna(site.job(job)["state"])


def predictions_served():
    """At sbatch, the prediction is part of a plan."""
    metrics = call(f"http://127.0.0.1:{PORT}/metrics")[1]
    return sum(map(float, re.findall(r"(?m)^\w+_request_total\{.*/v1/(?:predict|plan).*\} (\S+)$", metrics)))
