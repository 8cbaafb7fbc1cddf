"""A test file here that names a Slurm `VERSION` gets a real cluster of it, which its tests share."""

from contextlib import ExitStack

import pytest

from jobcast.pipeline.training.manual import promote_family
from jobcast.pipeline.training.train import train_site
from support.slurm import real_slurm
from support.slurm.memory_jobs import submit_memory_jobs
from support.slurm.site import HEAVY, LIGHT, SETTINGS, Site, await_records

MAINTENANCE = "reservation=maint start=now+3days duration=60 nodes=ALL users=root flags=maint"


@pytest.fixture(scope="module")
def running_cluster(request):
    with real_slurm(request.module.VERSION) as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster, record_property):
    """The test starts with an empty queue. Its report has the version that it met."""
    record_property("slurm_version", running_cluster.version)
    with running_cluster.network():
        yield running_cluster
    running_cluster.set_hooks()
    running_cluster.drain(cancel=True)
    (running_cluster.folder / ".jobcast-paused").unlink(missing_ok=True)


@pytest.fixture(scope="module")
def served_site(running_cluster, new_home):
    """70 finished jobs, a champion for each target, and the service."""
    cluster = running_cluster
    for script in HEAVY, LIGHT:
        cluster.submit(script, "--array=1-32%8")
    await_records(cluster)
    submit_memory_jobs(cluster, times=3)
    await_records(cluster)
    cluster.run("sacctmgr", "--immediate", "modify", "qos", "normal", "set", "MaxJobsPU=40")
    cluster.run("scontrol", "create", "reservation", *MAINTENANCE.split())
    site = Site(cluster, new_home(SETTINGS), "live").add(days=7)
    train_site(site.home, "live")
    for target in "runtime", "read_bytes", "write_bytes", "mem_max_node":
        promote_family(site.home, "live", target, "rf")
    # Only the service stays on the cluster's network. Each test joins it anew.
    with ExitStack() as stack:
        with cluster.network():
            stack.enter_context(site.served())
        yield site


@pytest.fixture
def site(served_site, cluster):
    yield served_site
    served_site.allow()


@pytest.fixture
def new_site(cluster, home):
    """A second site of the cluster, in a home with no models and no service. It has not been added yet."""
    return Site(cluster, home, "new")
