"""What the simulator makes of a small queue."""

import numpy as np

from jobcast.forecasting.snapshot import take_snapshot
from jobcast.forecasting.summary import job_forecasts
from jobcast.units import iso
from support.queues import HOUR, NOW, futures_of, site_of

GIB = 2**30
FOUR_NODES = {"cpus": 32, "memory_bytes": 400 * GIB, "node_memory_bytes": 100 * GIB}


def outcomes(jobs, partition=None, **cluster):
    """For each waiting job, the hours until it starts, or else its status and reason."""
    cluster = {"partitions": {"main": {"cpus": 4} | (partition or {})}} | cluster
    now, futures = futures_of(site_of(jobs, cluster, futures=10))
    return [
        (job.start.p50 - NOW) / HOUR if job.start else f"{job.status}: {job.reason}"
        for job in sorted(job_forecasts(now.queue, futures), key=lambda job: job.job_id)
        if job.status != "running"
    ]


def reservation(first_hour, last_hour, **fields):
    return {
        "name": "course",
        "start": iso(NOW + first_hour * HOUR),
        "end": iso(NOW + last_hour * HOUR),
    } | fields


def memory(gibibytes):
    return {"requested_memory_bytes": gibibytes * GIB}


def snapshot_of(jobs, partition=None, **cluster):
    cluster = {"partitions": {"main": {"cpus": 4} | (partition or {})}} | cluster
    now = site_of(jobs, cluster).at(NOW)
    return now, take_snapshot(now, now.queue[:0], np.ones(len(now.queue)), np.zeros(len(now.queue)))
