"""What `when` tells of jobs that wait on a real cluster. With no history, jobs are expected to use their limits."""

import subprocess
import sys
import time

import pytest

from jobcast.client import jobcast_client
from jobcast.pipeline.slurm.poll import poll_slurm
from jobcast.units import parse_moment
from support.service import serving
from support.slurm.checks.jobs import running
from support.slurm.site import LIGHT, Site

pytestmark = pytest.mark.stack

VERSION = "24.11"


def test_jobs_that_wait_for_memory_and_for_a_gpu_are_told_so(cluster, new_home):
    # Both leave most CPUs free.
    first = running(cluster, "--time=90", "--nodes=3", "--mem=14G")
    running(cluster, "--time=30", "--partition=gpu", "--gres=gpu:a100:2")
    site = Site(cluster, new_home(), "live").add()
    memory = cluster.submit(LIGHT, "--mem=4G")
    gpu = cluster.submit(LIGHT, "--partition=gpu", "--gres=gpu:a100:1")
    after = cluster.submit(LIGHT, f"--dependency=afterok:{first}")
    for job_id, reason in (memory, "Resources"), (gpu, "Resources"), (after, "Dependency"):
        cluster.await_reason(job_id, reason)

    def when(job_id):
        return site.json("when", job_id, "--site", "live")["jobs"][0]

    with serving(site.home) as url:
        assert "after the next poll" in site.jobcast("when", memory, "--site", "live", ok=False).stderr
        poll_slurm(site.home, "live", None)
        for job_id, short_of, words, minutes in (memory, "memory", "memory", 90), (gpu, "gpus", "a GPU", 30):
            job = when(job_id)
            assert job["short_of"] == [short_of]
            assert (parse_moment(job["start"]["p50"]) - time.time()) / 60 == pytest.approx(minutes, abs=10)
            light = [sys.executable, "-I", "-S", jobcast_client.__file__, "when", job_id, "--site=live"]
            assert f"It waits for {words}" in subprocess.check_output([*light, f"--url={url}"], text=True)
        assert when(after)["reason"] == f"It waits for job {first} to succeed."
        cluster.run("scancel", first)
        cluster.await_reason(after, "DependencyNeverSatisfied")
        poll_slurm(site.home, "live", None)
        assert when(first)["state"] == "cancelled"
        assert when(after)["status"] == "never"
