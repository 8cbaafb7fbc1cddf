"""The queue at one moment, with all that constrains it, ready to be simulated."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from jobcast.jobs import FINAL_STATES, Floats, Mask, Rows, Submissions, column_array, is_queued
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import UNKNOWN_QUEUE, limits_of, needs_of
from jobcast.simulation.dependencies import dependencies_of
from jobcast.simulation.workload import Limits, Records, Workload, job_records, partition_records

# What schedulers say of a job that is only waiting its turn.
_ITS_TURN = re.compile(
    r"^(|none|priority|resources|scheddefer|prolog|cleaning)$"
    r"|insufficient|not enough|top job|starving job|higher priority",
    re.IGNORECASE,
)
_AT_A_LIMIT = re.compile(r"^(qos|assoc|max).*(job|cpu|node|gres|gpu)", re.IGNORECASE)


@dataclass(frozen=True)
class Situation:
    """All that is known at `moment`: `queue` is `queue_of(past)`, and `series` the measured IO, if any.

    `bandwidth` is that of past minutes, from the series or else from the jobs.
    """

    moment: float
    past: pd.DataFrame
    queue: pd.DataFrame
    series: pd.DataFrame
    cluster: Cluster
    bandwidth: Floats
    threshold_bytes_per_second: float | None


@dataclass(frozen=True)
class Snapshot:
    """The workload's rows are the queued jobs, then reservations, then the `arrivals` that were given.

    `blocked` and `never` give, by row, why a job has no start that can be forecast.
    """

    workload: Workload
    arrivals: int
    blocked: dict[int, str]
    never: dict[int, str]

    def with_arrivals(self, chosen: Rows) -> Workload:
        always = len(self.workload.jobs) - self.arrivals
        return self.workload.take(np.concatenate([np.arange(always), always + chosen]))


def queue_of(past: pd.DataFrame) -> pd.DataFrame:
    """The rows that are running or waiting, with their labels, by priority and then by submission."""
    return past[is_queued(past)].sort_values(["priority", "submit"], ascending=[False, True], kind="stable")


def take_snapshot(
    now: Situation, arrivals: pd.DataFrame, guesses_seconds: Floats, io_shares: Floats
) -> Snapshot:
    """The scheduler plans by requests. `guesses_seconds` stand in where a job, queued or arriving, has none."""
    past, queue, cluster, moment = now.past, now.queue, now.cluster, now.moment
    table = pd.concat([queue, arrivals], ignore_index=True)
    jobs, start = Submissions.of_table(table), column_array(table, "start")
    needs, said = needs_of(jobs, cluster), column_array(table, "pending_reason")
    waiting = np.isnan(start)
    records = job_records(
        len(table),
        partition=needs.partition,
        cpus=np.where(waiting, needs.cpus, np.fmax(needs.cpus, column_array(table, "allocated_cpus"))),
        gpus=needs.gpus,
        io=io_shares,
        estimate=np.where(jobs.requested_seconds > 0, jobs.requested_seconds, guesses_seconds),
        request=np.where(jobs.requested_seconds > 0, jobs.requested_seconds, np.inf),
        release=np.fmax(jobs.submit, column_array(table, "eligible")),
        start=start,
    )
    # Where the scheduler says that an array is at its throttle, the tasks that run now tell what that is.
    throttled = set(jobs.array_id[said == "JobArrayTaskLimit"])
    throttles = dict(Counter(array for array in jobs.array_id[~waiting] if array in throttled))
    throttles |= cluster.array_throttles
    limits = limits_of(jobs, records["cpus"], cluster, throttles)

    @cache
    def failed_ids() -> set[str]:
        latest = past[past["end"].notna()].sort_values("submit").drop_duplicates("job_id", keep="last")
        return set(latest["job_id"][latest["state"].isin(set(FINAL_STATES) - {"completed", "requeued"})])

    queued = np.flatnonzero(waiting[: len(queue)])
    depends = dependencies_of(jobs.take(slice(len(queue))), queued, lambda job_id: job_id in failed_ids())
    blocked, never = _misfits(records, jobs, limits, cluster, waiting)
    partitions, reservations, reserved = _lay_out(records, jobs, cluster, moment)
    explained = {
        "dependency": np.isin(np.arange(len(table)), depends.links[:, 0]),
        "begintime": records["release"] > moment,
        "jobarraytasklimit": np.isin(jobs.array_id, list(throttles)),
        "reservation": reserved,
    }
    limited = limits.amounts.sum(axis=1) > 0
    for row in queued.tolist():
        reason = said[row]
        if reason == "DependencyNeverSatisfied":
            never[row] = "Its dependency can never be met."
        elif not (
            _ITS_TURN.search(reason)
            or (reason.lower() in explained and explained[reason.lower()][row])
            or (_AT_A_LIMIT.search(reason) and limited[row])
            or ("maintenance" in reason.lower() and len(reservations))
        ):
            held = re.search("held|hold", reason, re.IGNORECASE)
            blocked[row] = f"It is held ({reason})." if held else f"The scheduler says: {reason}."
        elif jobs.reservation[row] and not reserved[row]:
            blocked[row] = "It waits for a reservation whose times are not known."
    blocked, never = blocked | depends.unmodelled, never | depends.hopeless
    records["release"][list(blocked | never)] = np.inf

    places = [len(queue)] * len(reservations)
    ids, amounts = np.insert(limits.ids, places, 0, axis=0), np.insert(limits.amounts, places, 0, axis=0)
    records = np.concatenate([records[: len(queue)], reservations, records[len(queue) :]])
    workload = Workload(records, partitions, Limits(limits.allowances, ids, amounts), depends.links, moment)
    return Snapshot(workload, len(arrivals), blocked, never)


def _misfits(
    records: Records, jobs: Submissions, limits: Limits, cluster: Cluster, waiting: Mask
) -> tuple[dict[int, str], dict[int, str]]:
    """The waiting jobs that do not fit as things stand, and those that never will."""

    def rows(chosen: Mask, reason: str) -> dict[int, str]:
        return dict.fromkeys(np.flatnonzero(waiting & chosen).tolist(), reason)

    blocked = rows(records["partition"] == UNKNOWN_QUEUE, "Its queue is not in the cluster's description.")
    too_much = (limits.amounts > limits.allowances[limits.ids]).sum(axis=1) > 0
    never = rows(too_much, "It asks for more than a running limit allows.")
    for number, partition in enumerate(cluster.partitions.values()):
        own = records["partition"] == number
        if partition.max_seconds:
            too_long = jobs.requested_seconds > partition.max_seconds
            never |= rows(own & too_long, "It asks for more time than its partition allows.")
        for name, label, has, down in (
            ("cpus", "CPUs", partition.cpus, partition.down_cpus),
            ("gpus", "GPUs", partition.gpus or 0, partition.down_gpus),
        ):
            blocked |= rows(own & (records[name] > max(has - down, 0)), "It needs nodes that are down.")
            never |= rows(
                own & (records[name] > has), f"It needs more than the {has:,} {label} that there are."
            )
    return blocked, never


def _lay_out(
    records: Records, jobs: Submissions, cluster: Cluster, moment: float
) -> tuple[Records, Records, Mask]:
    """The partitions, the reservations as jobs of a fixed start, and which jobs run inside a reservation.

    Those are moved to a partition of the reservation's own. Jobs of unknown queues go to a boundless one.
    """
    partitions: list[tuple[float, float, float]] = [
        (max(p.cpus - p.down_cpus, 0), max((p.gpus or 0) - p.down_gpus, 0), np.inf)
        for p in cluster.partitions.values()
    ]
    records["partition"][records["partition"] == UNKNOWN_QUEUE] = len(partitions)
    partitions.append((np.inf, np.inf, np.inf))
    taken, reserved = [job_records(0)], np.zeros(len(records), dtype=bool)
    for reservation in cluster.reservations:
        opens, closes = reservation.start.timestamp(), reservation.end.timestamp()
        if closes <= moment:
            continue
        numbers = [n for n, name in enumerate(cluster.partitions) if reservation.partition in (None, name)]
        sizes = [
            (reservation.cpus, reservation.gpus) if reservation.cpus else partitions[n][:2] for n in numbers
        ]
        cpus, gpus = np.array(sizes, dtype=np.float64).T
        times = {
            "start": opens,
            "estimate": closes - opens,
            "request": closes - opens,
            "runtime": closes - opens,
        }
        taken.append(job_records(len(numbers), partition=numbers, cpus=cpus, gpus=gpus, **times))
        inside = jobs.reservation == reservation.name
        records["partition"][inside] = len(partitions)
        records["release"][inside] = np.maximum(records["release"][inside], opens)
        partitions.append((cpus.sum(), gpus.sum(), closes))
        reserved |= inside
    return partition_records(partitions), np.concatenate(taken), reserved
