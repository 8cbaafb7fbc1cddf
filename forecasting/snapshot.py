"""The queue at one moment, with all that constrains it, ready to be simulated."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from jobcast.forecasting import reasons
from jobcast.forecasting.choices import Choices
from jobcast.forecasting.components import Components, component_sets
from jobcast.forecasting.outliers import ARRAY_TASKS, task_numbers
from jobcast.jobs import (
    FINAL_STATES,
    Floats,
    Mask,
    Rows,
    Submissions,
    Texts,
    column_array,
    is_queued,
    with_values_in_force,
)
from jobcast.settings.forecast import Cluster
from jobcast.simulation.cluster import UNKNOWN_QUEUE
from jobcast.simulation.dependencies import Dependencies, dependencies_of
from jobcast.simulation.workload import Records, Workload, job_records, partition_records


@dataclass(frozen=True)
class Situation:
    """All that is known at `moment`: `queue` is `queue_of(past)`, and `series` the measured IO, if any.

    `bandwidth` is that of past minutes, from the series or else from the jobs. `past` lacks some of the
    jobs that left before `complete_since`. Of those, `failed_earlier` are the failed ones that a job waits for.
    """

    moment: float
    past: pd.DataFrame
    queue: pd.DataFrame
    series: pd.DataFrame
    cluster: Cluster
    bandwidth: Floats
    threshold_bytes_per_second: float | None
    complete_since: float = -np.inf
    failed_earlier: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Snapshot:
    """The workload's rows are the queued jobs, then reservations, then the `arrivals` that were given.

    `blocked` and `never` give, by row, why a job has no start that can be forecast. `cpus` are each queued
    job's own, where the workload has those of all the `components` that it carries.
    """

    workload: Workload
    arrivals: int
    blocked: dict[int, str]
    never: dict[int, str]
    cpus: Floats
    components: Components

    def with_arrivals(self, chosen: Rows) -> Workload:
        always = len(self.workload.jobs) - self.arrivals
        return self.workload.take(np.concatenate([np.arange(always), always + chosen]))


def queue_of(past: pd.DataFrame) -> pd.DataFrame:
    """The rows that are running or waiting, with their labels, by priority and then by submission."""
    return past[is_queued(past)].sort_values(["priority", "submit"], ascending=[False, True], kind="stable")


def take_snapshot(
    now: Situation, arrivals: pd.DataFrame, guesses_seconds: Floats, io_shares: Floats
) -> Snapshot:
    """The scheduler plans by limits. `guesses_seconds` stand in where a job, queued or arriving, has none."""
    size, cluster, moment = len(now.queue), now.cluster, now.moment
    table = with_values_in_force(pd.concat([now.queue, arrivals], ignore_index=True))
    jobs, said = Submissions.of_table(table), column_array(table, "pending_reason")
    waiting = table["start"].isna().to_numpy()
    queued, sets = np.flatnonzero(waiting[:size]), component_sets(jobs.job_id[:size], waiting[:size])
    throttles = _throttles(jobs, said, waiting) | cluster.array_throttles

    choices = Choices.of(table, jobs, cluster, throttles)
    single = jobs.reservation != ""
    single[[row for rows in sets for row in rows]] = True
    placed, blocked, never = choices.best(single)
    records, limits = placed.jobs, placed.limits
    records["io"], records["start"] = io_shares, np.minimum(records["start"], moment)
    records["estimate"] = np.where(
        jobs.requested_seconds > 0, records["request"], np.maximum(guesses_seconds, 1)
    )
    partitions, reservations, reserved = _lay_out(records, jobs, cluster, moment)

    depends = _dependencies(now, jobs.take(slice(size)), queued)
    explained = {
        "dependency": np.isin(np.arange(len(table)), depends.links[:, 0]),
        "begintime": records["release"] > moment,
        "jobarraytasklimit": np.isin(jobs.array_id, list(throttles)),
        "reservation": reserved,
    } | dict.fromkeys(reasons.OF_ONE_PARTITION, table["queue"].str.contains(",", na=False).to_numpy())
    limited = limits.amounts.sum(axis=1) > 0
    for row in queued.tolist():
        reason = said[row]
        if reason == "DependencyNeverSatisfied":
            never[row] = "Its dependency can never be met."
        elif not (
            reasons.is_ordinary(reason, limited[row])
            or (reason.lower() in explained and explained[reason.lower()][row])
            or (reasons.is_maintenance(reason) and len(reservations))
        ):
            blocked[row] = reasons.passed_on(reason)
        elif jobs.reservation[row] and not reserved[row]:
            blocked[row] = "It waits for a reservation whose times are not known."
    excess = np.flatnonzero(task_numbers(now.queue, waiting[:size]) >= ARRAY_TASKS).tolist()
    blocked |= dict.fromkeys(
        excess, f"Only the first {ARRAY_TASKS:,} waiting tasks of an array are forecast."
    )
    blocked, never = blocked | depends.unmodelled, never | depends.hopeless
    records["release"][list(blocked | never)] = np.inf

    cpus, components = records["cpus"][:size].copy(), Components.of(sets, records["partition"][:size])
    components.merge(records)
    too_large = components.too_large(records, partitions)
    blocked = dict.fromkeys(too_large, "Its components do not fit together.") | blocked
    links = depends.links.copy()
    linked = links[:, :2]
    linked[linked >= 0] = components.carriers[linked[linked >= 0]]
    choosing = set(placed.alternatives.rows.tolist() if placed.alternatives else ())
    held_up = [row for row in queued.tolist() if reasons.is_maintenance(said[row]) and row not in choosing]
    links = np.concatenate([links, _maintenance_links(records, held_up, reservations, size, moment)])
    workload = replace(placed, partitions=partitions, dependencies=links, begin=moment)
    return Snapshot(
        _with_reservations(workload, reservations, size), len(arrivals), blocked, never, cpus, components
    )


def _throttles(jobs: Submissions, said: Texts, waiting: Mask) -> dict[str, int]:
    """Where the scheduler says that an array is at its throttle, the tasks that run now tell what that is."""
    throttled = set(jobs.array_id[said == "JobArrayTaskLimit"])
    return dict(Counter(array for array in jobs.array_id[~waiting] if array in throttled))


def failed_ids(jobs: pd.DataFrame) -> frozenset[str]:
    """Of the jobs whose last attempt to end did not succeed."""
    latest = jobs[jobs["end"].notna()].sort_values("submit").drop_duplicates("job_id", keep="last")
    return frozenset(latest["job_id"][latest["state"].isin(set(FINAL_STATES) - {"completed", "requeued"})])


def _dependencies(now: Situation, queue: Submissions, waiting: Rows) -> Dependencies:
    failed = cache(lambda: failed_ids(now.past) | now.failed_earlier)
    return dependencies_of(queue, waiting, lambda job_id: job_id in failed())


def _maintenance_links(
    records: Records, rows: list[int], reservations: Records, first: int, moment: float
) -> Rows:
    """Each of `rows` waits for the end of a reservation in its way: of several, the one that ends soonest.

    The scheduler says that they do, and it knows which nodes they need. `first` is the first reservation's row.
    """
    links, closes = [], reservations["start"] + reservations["runtime"]
    for row in rows:
        job = records[row]
        in_way = (reservations["partition"] == job["partition"]) & (
            reservations["start"] < moment + job["request"]
        )
        if in_way.any():
            links.append((row, first + np.where(in_way, closes, np.inf).argmin(), 1))
    return np.array(links, dtype=np.int64).reshape(-1, 3)


def _with_reservations(workload: Workload, reservations: Records, place: int) -> Workload:
    """They go after the `place` queued jobs."""
    limits, others = workload.limits.inserted(np.full(len(reservations), place), 0, 0), workload.alternatives
    if others:
        others = replace(
            others, rows=np.where(others.rows < place, others.rows, others.rows + len(reservations))
        )
    jobs = np.concatenate([workload.jobs[:place], reservations, workload.jobs[place:]])
    return replace(workload, jobs=jobs, limits=limits, alternatives=others)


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
