"""The jobs on which challengers are compared: recent ones, with long jobs in their true share.

Of the jobs submitted lately, only the short ones have ended. So the holdout is the jobs that *ended* in a recent
period, whenever they were submitted: every job ends once, however long it runs.

At a busy site the period is stretched to several long runtimes, and sampled. A served model is at most `every`
submissions old, so the sample comes from stretches of that many submissions, each of which gets a fit.

Waits are held out in the same way, and a job is then long if its wait and its runtime together are. Choosing the
jobs that *started* in the period would miss the long-running ones in a log that has only finished jobs.
"""

from dataclasses import dataclass

import numpy as np

from jobcast.features.history import History
from jobcast.jobs import Floats, Mask, Rows, is_running, is_waiting, limits_in_force, runtime_seconds
from jobcast.settings.training import TrainingSettings
from jobcast.targets import RUNTIME, WAIT, Target
from jobcast.units import format_duration

HOLDOUT_SHARE = 0.2
MIN_REFIT_JOBS = 100
LONG_RUNTIMES = 3
STRETCHES_PER_FIT = 3
# A job that ended in the period may have been submitted up to this many periods before it.
REACH = 3
# Waits have no limit, and a few jobs are stuck for months. They must not stretch the period.
LONG_WAIT_SHARE = 0.001


@dataclass(frozen=True)
class Holdout:
    """In service, a model is refitted after `every` submissions. `warning` says what the `rows` cannot show."""

    rows: Rows
    every: int
    warning: str | None = None


def choose_holdout(history: History, target: Target, scored: Rows, settings: TrainingSettings) -> Holdout:
    """`scored` are the jobs after the warm-up whose target is known."""
    submit, finished = history.jobs.submit, history.finished(target)[0]
    fifth = max(1, int(HOLDOUT_SHARE * len(finished)))
    latest = scored[-min(settings.holdout_jobs, fifth) :]
    every, last = _refit_interval(history, latest, settings), int(scored[-1])
    latest = latest[latest > last - settings.max_fits * every]
    first = int(latest[0])

    if target is WAIT:
        long, verb = _long_turnaround(history), "wait and run"
    else:
        long, verb = _long_runtime(history, finished, settings.holdout_jobs), "run"
    room_for_long = submit[scored[0]] + long
    if len(latest) < min(fifth, len(scored)):
        since = max(submit[last] - LONG_RUNTIMES * long, room_for_long, float(np.median(submit[finished])))
        # Where even the latest jobs leave no room for the longest, the other long jobs must still be reached.
        reaching_all = last - (last - int(scored[0])) // (REACH + 1) if since == room_for_long else first
        first = min(first, int(np.searchsorted(submit, since)), reaching_all)

    # A log that goes on after its last submission has let that much of each job's time pass already.
    drained = history.end[scored].max() - submit[last]
    stretches = STRETCHES_PER_FIT * settings.max_fits
    period = last - first + 1
    in_reach = scored >= first - max(REACH * period, stretches * every)
    rows = scored[(scored >= first) | (in_reach & (history.end[scored] - drained > submit[first]))]

    random = np.random.default_rng(settings.seed)
    rows = rows[_in_stretches(last - rows, period, stretches, every, random)]
    if len(rows) > settings.holdout_jobs:
        rows = np.sort(random.choice(rows, settings.holdout_jobs, replace=False))
    warning = None
    if room_for_long - drained > submit[first]:
        span = format_duration(submit[last] - submit[scored[0]])
        warning = (
            f"the holdout has too few long jobs, since some {verb} for {format_duration(long)} and the jobs "
            f"after the warm-up span {span}. Ingest more logs, or raise training.window_jobs"
        )
    return Holdout(rows, every, warning)


def _long_runtime(history: History, finished: Rows, sample_jobs: int) -> float:
    """The longest that a sample can expect to hold. In a young log, the longest jobs are all still running."""
    so_far = _runtimes_so_far(history)
    runtimes = np.append(history.amounts(RUNTIME)[finished], so_far[np.isfinite(so_far)])
    return float(np.quantile(runtimes, 1 - 1 / sample_jobs))


def _long_turnaround(history: History) -> float:
    """From becoming eligible to the end, or to the present for a job that is still in the queue."""
    spans = history.amounts(WAIT) + np.fmax(history.amounts(RUNTIME), _runtimes_so_far(history))
    # Where the log has eligible times, a waiting job without one is held.
    has_time = np.isfinite(history.column("eligible"))
    waiting = is_waiting(history.table) & (has_time | ~has_time.any())
    spans[waiting] = history.latest_moment - history.eligible()[waiting]
    return float(np.nanquantile(spans, 1 - LONG_WAIT_SHARE))


def _runtimes_so_far(history: History) -> Floats:
    """NaN for a job that is not running. One that is past its limit has ended without a record."""
    so_far = runtime_seconds(history.table, history.latest_moment)
    return np.where(is_running(history.table) & ~(so_far > limits_in_force(history.table)), so_far, np.nan)


def _refit_interval(history: History, rows: Rows, settings: TrainingSettings) -> int:
    hours = max(np.ptp(history.jobs.submit[rows]) / 3600, 1)
    by_the_clock = int((rows[-1] - rows[0] + 1) / hours * settings.retrain_hours)
    return min(settings.retrain_every_jobs, max(by_the_clock, MIN_REFIT_JOBS))


def _in_stretches(ages: Rows, period: int, count: int, length: int, random: np.random.Generator) -> Mask:
    """Whether each of `ages`, counted in submissions, is in one of `count` stretches spread over the `period`.

    The pattern repeats before the period. Long jobs were submitted earlier than short ones that ended with them,
    and so both meet the same number of stretches.
    """
    step = -(-period // count)
    if step <= length:
        return np.full(len(ages), True)
    offsets = random.integers(step - length + 1, size=count)
    # The latest jobs are the only ones that the champion has not seen.
    offsets[0] = 0
    places = ages % step - offsets[ages // step % count]
    inside: Mask = (places >= 0) & (places < length)
    return inside
