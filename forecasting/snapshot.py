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
from jobcast.forecasting.reservations import lay_out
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
from jobcast.simulation.dependencies import Dependencies, dependencies_of
from jobcast.simulation.priorities import from_live_priorities, with_priorities
from jobcast.simulation.resources import MEMORY, NEXT_END, Resource
from jobcast.simulation.workload import Records, Workload, amounts_of


@dataclass(frozen=True)
class Situation:
    """All that is known at `moment`: `queue` is `queue_of(past)`, and `series` the measured IO, if any.

    `bandwidth` is that of past minutes, from the series or else from the jobs. `past` lacks some of the
    jobs that left before `complete_since`. Of those, `failed_earlier` are the failed ones that a job waits for.

    `job_io` has the `read_bytes` and `write_bytes` that running jobs had moved `at` each of their measurements, in
    order of `job` (a label of `queue`) and time.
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
    job_io: pd.DataFrame | None = None


@dataclass(frozen=True)
class Snapshot:
    """The workload's rows are the queued jobs, then reservations, then the `arrivals` that were given.

    `blocked` and `never` give, by row, why a job has no start that can be forecast. `cpus` are each queued
    job's own, where the workload has those of all the `components` that it carries. `resources` says what
    each column of the workload's `resources` counts.
    """

    workload: Workload
    arrivals: int
    blocked: dict[int, str]
    never: dict[int, str]
    cpus: Floats
    components: Components
    resources: list[Resource]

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
    partitions, reservations, reserved = lay_out(records, jobs, choices.resources, cluster, moment)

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
    workload = from_live_priorities(with_priorities(workload, table, cluster, now.past), table, size)
    short = [row for row in queued.tolist() if said[row] == reasons.NO_ROOM and row not in choosing]
    columns = choices.resources.columns
    workload = _held_for_an_end(_with_reservations(workload, reservations, size), short, columns)
    return Snapshot(workload, len(arrivals), blocked, never, cpus, components, columns)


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


def _held_for_an_end(workload: Workload, rows: list[int], columns: list[Resource]) -> Workload:
    """The scheduler says that `rows` wait for resources. Those that seem to fit wait until a running job ends.

    What is free is then split over nodes in a way that totals do not show. Such a job keeps its place in line.
    """
    if NEXT_END not in columns or not rows:
        return workload
    jobs, partitions, column = workload.jobs.copy(), workload.partitions.copy(), columns.index(NEXT_END)
    free = np.maximum(workload.free_at_beginning(), 0)[jobs["partition"][rows]]
    fitting = np.array(rows)[(amounts_of(jobs[rows]) <= free).all(axis=1)]
    counts_memory = np.isfinite(partitions["resources"][:, columns.index(MEMORY)])
    for number in np.unique(jobs["partition"][fitting]):
        running = (jobs["partition"] == number) & (jobs["start"] <= workload.begin)
        if counts_memory[number] and running.any():
            # The running jobs hold all of this resource, and any one of them gives back enough for all who wait.
            jobs["resources"][running, column] = len(fitting)
            jobs["resources"][fitting[jobs["partition"][fitting] == number], column] = 1
            partitions["resources"][number, column] = len(fitting) * running.sum()
    return replace(workload, jobs=jobs, partitions=partitions)
