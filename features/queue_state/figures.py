"""Works out all of `FEATURES` for a batch of jobs. Nothing at or after a job's `as_of` informs its figures."""

from typing import Any

import numpy as np

from jobcast.features.queue_state.capacity import OF_LATEST, OF_QUEUE, OF_SITE, OF_USER, use_and_peaks
from jobcast.features.queue_state.columns import PRESENT, SITE, USER, Log, View
from jobcast.features.queue_state.groups import count_present, count_starts, groups_of
from jobcast.features.queue_state.simulations import RANKED, UNPASSED, goes_first, simulate_starts
from jobcast.features.queue_state.view import (
    RECENT_STARTS,
    RUNTIMES,
    describe,
    latest_of_user,
    past_runtimes,
    rank_of,
    recent_starts,
    recent_use,
    view_at,
)
from jobcast.simulation.compiled import compiled, inlined

RANKED_STARTS = 200


@compiled
def fill_figures(
    out: tuple[Any, Any, Any], log: Log, rows: Any, jobs: Any, pools: Any, as_of: Any, waited: Any
) -> None:
    """`out` has the `SITUATION`, `STARTS` and `GROUP` records of the `REQUEST` records `jobs`, full of NaN.

    `rows` hold all jobs that were in the system at any `as_of`. `pools` says which pools each job competes in.
    """
    situations, starts, groups = out
    view, asked = view_at(log, rows, as_of[0]), np.empty(1, PRESENT)
    for number, job in enumerate(jobs):
        if as_of[number] != view.as_of:
            view = view_at(log, rows, as_of[number])
        moment, own = job.submit + waited[number], asked[0]
        place = _meet(log, view, job, pools[number], own)
        used, peaks = use_and_peaks(log, view, job, pools[number])
        cpus = max(peaks[OF_SITE].cpus, 1.0)
        count_present(groups[number], view, place, max(moment, view.as_of), cpus)
        count_starts(groups[number], log, view, job, pools[number], max(moment, view.as_of))
        simulate_starts(starts[number], view, own, place, used, peaks)
        _of_job(situations[number], job, own, waited[number])
        _of_capacity(situations[number], job, used, peaks)
        _of_rivals(situations[number], view, own, place, cpus)
        _of_past(situations[number], log, view, job, own)


@inlined
def _meet(log: Log, view: View, job: Any, pools: Any, own: Any) -> int:
    """Marks the groups of the jobs in `view`, and describes `job` in `own`. Returns its place."""
    runtimes = np.empty(RUNTIMES)
    describe(own, job, runtimes[: past_runtimes(log, view, job, runtimes)], 0.0)
    own.rank = rank_of(log, view, job)
    for other in view.running:
        other.groups = groups_of(job, log.jobs[other.row], pools[log.jobs[other.row].held_pool])
    place, is_waiting = 0, False
    for number, other in enumerate(view.waiting):
        logged = log.jobs[other.row]
        other.groups = groups_of(job, logged, pools[logged.pool])
        if logged.job_id == job.job_id and logged.user == job.user and not is_waiting:
            own.rank, own.passed, other.groups = other.rank, other.passed, 0
            place, is_waiting = number, other.since >= job.submit
        if other.since <= job.submit and not is_waiting:
            place = number + 1
            if logged.standing == job.standing and other.groups:
                own.rank = other.rank
        elif other.since >= view.as_of:
            # It came in the same second, but later, so the job could not have met it.
            other.groups = 0
    return place


@inlined
def _of_job(out: Any, job: Any, own: Any, waited: float) -> None:
    out.cpus, out.nodes, out.gpus, out.memory_gib = job.cpus, job.nodes, job.gpus, job.memory / 1024
    out.limit, out.expected_runtime, out.waited = job.limit, own.expected, waited
    out.depends, out.passed = job.depends, own.passed


@inlined
def _of_capacity(out: Any, job: Any, used: Any, peaks: Any) -> None:
    site, queue, user = peaks[OF_SITE], peaks[OF_QUEUE], peaks[OF_USER]
    out.free_cpus = site.cpus - used[OF_SITE].cpus
    out.free_percent, out.size_percent = _percent(out.free_cpus, site.cpus), _percent(job.cpus, site.cpus)
    out.free_over_size = out.free_cpus / job.cpus
    out.recent_peak_percent = _percent(site.cpus - peaks[OF_LATEST].cpus, site.cpus)
    out.queue_free_percent = _percent(queue.cpus - used[OF_QUEUE].cpus, queue.cpus)
    out.gpus_free_percent = _percent(queue.gpus - used[OF_QUEUE].gpus, queue.gpus)
    out.memory_free_percent = _percent(queue.memory - used[OF_QUEUE].memory, queue.memory)
    out.user_peak_cpus, out.user_peak_jobs = user.cpus, user.nodes
    out.user_room_cpus = (user.cpus - used[OF_USER].cpus) / job.cpus
    out.user_room_jobs = user.nodes - used[OF_USER].nodes


@inlined
def _percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole > 0 else np.nan


@inlined
def _of_rivals(out: Any, view: View, own: Any, place: int, cpus: float) -> None:
    out.jobs_ranked_ahead = out.hours_ranked_ahead = out.jobs_unpassed = out.hours_unpassed = 0.0
    for number, other in enumerate(view.waiting):
        if other.groups >> SITE & 1 and not other.groups >> USER & 1:
            hours = other.cpus * other.expected / (3_600 * cpus)
            if goes_first(other, own, number < place, RANKED):
                out.jobs_ranked_ahead += 1
                out.hours_ranked_ahead += hours
            if goes_first(other, own, number < place, UNPASSED):
                out.jobs_unpassed += 1
                out.hours_unpassed += hours


@inlined
def _of_past(out: Any, log: Log, view: View, job: Any, own: Any) -> None:
    total, of_account, lower, ranked = 0.0, 0.0, 0.0, 0
    for row in recent_starts(log, view.started, RECENT_STARTS):
        other = log.jobs[row]
        used = recent_use(other, view.as_of)
        total, of_account = total + used, of_account + used * (other.account == job.account)
        if view.has_priorities and log.priorities[row] >= 0 and ranked < RANKED_STARTS:
            lower, ranked = lower + (log.priorities[row] < own.rank), ranked + 1
    out.user_usage_percent = 100 * view.usage[job.user] if job.user >= 0 else 0.0
    out.account_usage_percent, out.priority_percentile = _percent(of_account, total), _percent(lower, ranked)
    for place in latest_of_user(log.ends, job.user, view.ended)[:1]:
        out.since_last_end = view.as_of - log.ends.times[place]
        out.same_name = log.jobs[log.ends.rows[place]].name == job.name
