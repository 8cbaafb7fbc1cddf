"""Reschedules a log's jobs under another policy or other estimates, and measures the result."""

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Submissions, column_array, runtime_seconds, with_values_in_force
from jobcast.prediction import Prediction
from jobcast.settings.forecast import Cluster
from jobcast.simulation.bandwidth import Minutes, timeline
from jobcast.simulation.cluster import (
    UNKNOWN_QUEUE,
    choices_of,
    in_service,
    limits_of,
    needs_of,
    over_time_limit,
    without_todays_state,
)
from jobcast.simulation.priorities import with_priorities
from jobcast.simulation.resources import Resources
from jobcast.simulation.workload import IO_SHARES, Workload, job_records, partition_records
from jobcast.targets import IO_TARGETS

SHORTEST_COUNTED_SECONDS = 10
LONG_SECONDS = 5 * 3600
MEAN_POWER = 0.3
USUAL_SHARE = 0.08
NEGLIGIBLE_IO = 0.05


def scheduling_estimate(runtime: Prediction, machine_share: Floats) -> Floats:
    """The runtime to tell a scheduler, which is not the most accurate one.

    Slowdown is decided by the short jobs, so one that may well be short should be let into a gap: hence a
    power mean, shrunk further. The longest waits come from long jobs let in so, and those are stretched.
    A narrow job finds gaps anyway and, once in, is the likeliest to hold up a wide one, so it is given longer.
    """
    outcomes = np.maximum(runtime.quantile(np.linspace(0.025, 0.975, 20)[:, None]), SHORTEST_COUNTED_SECONDS)
    typical = (outcomes**MEAN_POWER).mean(axis=0) ** (1 / MEAN_POWER)
    caution = np.minimum((USUAL_SHARE / machine_share) ** 0.35, 2.5)
    estimate: Floats = typical * (typical / LONG_SECONDS) * caution
    return estimate


def io_shares(bytes_per_second: Floats, limit_bytes_per_second: float | None, isolate_heavy: bool) -> Floats:
    """What `io-aware` counts against the limit. Light jobs count nothing, so that none waits for a trifle.

    Nor does a job that is over the limit by itself, since no schedule can help that, and keeping such jobs
    apart makes more minutes of burst. It makes lower ones, though: `isolate_heavy` gives each the whole limit.
    """
    share = np.nan_to_num(bytes_per_second / (limit_bytes_per_second or np.inf))
    counted = (share >= NEGLIGIBLE_IO) & ((share <= 1) | isolate_heavy)
    return np.where(counted, np.round(IO_SHARES * np.minimum(share, 1)), 0.0)


def logged_workload(
    ran: pd.DataFrame, cluster: Cluster, estimates_seconds: Floats, shares: Floats | float = 0
) -> Workload:
    """Jobs that ran, in order of submission, on the cluster with no node down and nothing reserved.

    Each is in the queue that it got, where the log says which. One that is over its partition's time limit goes,
    like one of an unknown queue, to a partition with no CPUs.
    """
    cluster = without_todays_state(cluster)
    # A job whose limit was lowered may have fitted its partition only by that.
    shortest = np.minimum(column_array(ran, "requested_seconds"), ran["limit_seconds"].fillna(np.inf))
    as_it_ran = with_values_in_force(ran).assign(requested_seconds=shortest)
    jobs, owners = choices_of(Submissions.of_table(as_it_ran), cluster, np.ones(len(ran), dtype=bool))
    needs, request = needs_of(jobs, cluster), column_array(ran, "requested_seconds")[owners]
    resources = Resources.of(jobs, needs, cluster, np.ones(len(jobs), dtype=bool))
    refused = (needs.partition == UNKNOWN_QUEUE) | over_time_limit(jobs, needs, cluster)
    records = job_records(
        len(jobs),
        resources.needs,
        partition=np.where(refused, len(cluster.partitions), needs.partition),
        cpus=needs.cpus,
        gpus=needs.gpus,
        io=np.broadcast_to(shares, len(ran))[owners],
        estimate=estimates_seconds[owners],
        request=np.where(request > 0, request, np.inf),
        release=np.fmax(jobs.submit, column_array(ran, "eligible")[owners]),
        runtime=runtime_seconds(ran)[owners],
    )
    sizes = [(*in_service(partition), np.inf) for partition in cluster.partitions.values()]
    partitions = partition_records([*sizes, (0, 0, np.inf)], np.pad(resources.capacities, ((0, 1), (0, 0))))
    workload = Workload.of_choices(records, partitions, limits_of(jobs, needs.cpus, cluster, {}), owners)
    return with_priorities(workload, ran, cluster)


def measure_schedule(
    ran: pd.DataFrame, workload: Workload, starts: Floats, limit_bytes_per_second: float | None
) -> dict[str, float]:
    """A job's wait counts from when it could first have started. Jobs that never start are only counted."""
    started = np.isfinite(starts)
    figures: dict[str, float] = {"jobs": int(started.sum()), "never_started": int((~started).sum())}
    if not started.any():
        return figures
    jobs, starts = workload.jobs[started], starts[started]
    waits, runtimes = np.maximum(starts - jobs["release"], 0), jobs["runtime"]
    slowdown = np.maximum(1, (waits + runtimes) / np.maximum(runtimes, SHORTEST_COUNTED_SECONDS))
    first, last = starts.min(), (starts + runtimes).max()
    figures |= {
        "mean_wait_seconds": float(waits.mean()),
        "mean_bounded_slowdown": float(slowdown.mean()),
        "longest_wait_seconds": float(waits.max()),
        "utilisation": float(
            jobs["cpus"] @ runtimes / workload.partitions["cpus"].sum() / max(last - first, 1)
        ),
    }
    if limit_bytes_per_second:
        moved = ran[list(IO_TARGETS)].sum(axis=1).to_numpy()[started]
        excess = (
            timeline(starts, starts + runtimes, moved, Minutes.between(first, last)) - limit_bytes_per_second
        )
        figures["minutes_over_io_limit"] = int((excess > 0).sum())
        figures["bytes_over_io_limit"] = float(60 * excess[excess > 0].sum())
    return figures
