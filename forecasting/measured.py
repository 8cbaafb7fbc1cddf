"""Corrects the drawn IO of the queued jobs by what has been measured: of each job, or of the whole file system."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from jobcast.features.sweeps import sweeps_of
from jobcast.forecasting.attribution import WINDOW_MINUTES, Rates, attribute
from jobcast.forecasting.draws import Draws, draw_levels
from jobcast.forecasting.job_io import SHORTEST_STRETCH_MINUTES, START_UP_MINUTES, Profile, Watched
from jobcast.forecasting.snapshot import Situation
from jobcast.jobs import Floats, Mask, Rows, Submissions, column_array, cores
from jobcast.simulation.bandwidth import Minutes, logged_timeline, measured_timeline, timeline
from jobcast.targets import IO_TARGETS

# How soon a job is believed that moves more than predicted, and one that moves less: it may not have
# reached its first checkpoint.
FASTER_MINUTES, SLOWER_MINUTES = 5, 45
# A job that reads its input first has mostly done so after this share of its run.
START_UP_SHARE = 0.25
# Of the finished jobs whose bytes are not in the log, the largest take part in the attribution.
MOST_UNLOGGED = 2_000
# The deviation of the logarithm of the bandwidth of a job for which there is no prediction.
UNPREDICTED_SCATTER = 1.5


@dataclass(frozen=True)
class Traffic:
    """The measured series in past `minutes`, by direction: what the `jobs` account for, and the `rest` or NaN."""

    minutes: Minutes
    jobs: Floats
    rest: Floats


@dataclass(frozen=True)
class Measured:
    """In `draws`, a job's bytes over its runtime are its bandwidth from now on. `profiles` go by row of the queue."""

    draws: Draws
    profiles: dict[int, Profile]
    traffic: Traffic | None = None


def with_measurements(now: Situation, drawn: Draws, past: Minutes, rng: np.random.Generator) -> Measured:
    """`past` are the minutes of the series that are wanted. They end where the forecast begins."""
    has_job_io = now.job_io is not None and len(now.job_io)
    if not (has_job_io or len(now.series)):
        return Measured(drawn, {})
    jobs, start = Submissions.of_table(now.queue), column_array(now.queue, "start")
    sweeps, rates = sweeps_of(jobs), drawn.io / drawn.runtime
    doubts = draw_levels(sweeps, len(drawn.runtime), rng)
    profiles: dict[int, Profile] = {}
    watched = traffic = None
    if now.job_io is not None and has_job_io:
        watched = Watched.of(now.job_io, now.queue, now.moment)
        rows = watched.rows
        own = Draws(drawn.runtime[:, rows], drawn.io[:, :, rows])
        rates[:, :, rows], profiles = _watched_rates(watched, own, start[rows], doubts[:, rows], rng)
    if len(now.series):
        total, explained = measured_timeline(now.series, past), logged_timeline(now.past, past)
        running = start < past.end
        if watched:
            explained += watched.bandwidth(start[watched.rows], past)
            running[watched.rows] = False
        rows = np.flatnonzero(running)
        own = Draws(drawn.runtime[:, rows], drawn.io[:, :, rows])
        rates[:, :, rows], means = _attributed(now, rows, own, total - explained, past, rng)
        ends = np.full(len(rows), past.end)
        explained += [timeline(start[rows], ends, mean * (ends - start[rows]), past) for mean in means]
        traffic = Traffic(past, explained, total - explained)
        elapsed = past.end - start[rows]
        starting = _in_start_up(own, means[0] * elapsed, elapsed, doubts[:, rows])
        left = _remaining(own, means[:, None] * elapsed, elapsed)[0]
        rates[0][:, rows] = np.minimum(rates[0][:, rows], np.where(starting, left, np.inf))
    return Measured(Draws(drawn.runtime, rates * drawn.runtime), profiles, traffic)


def _remaining(drawn: Draws, moved: Floats, elapsed: Floats) -> Floats:
    """The bandwidth at which each job would move the rest of its drawn bytes, but at most twice its mean."""
    left = np.maximum(drawn.io - moved, 0) / np.maximum(drawn.runtime - elapsed, 1)
    rates: Floats = np.minimum(left, 2 * drawn.io / drawn.runtime)
    return rates


def _watched_rates(
    watched: Watched, drawn: Draws, start: Floats, doubts: Floats, rng: np.random.Generator
) -> tuple[Floats, dict[int, Profile]]:
    """A future keeps a job's prediction, less what it has moved, if its doubt is above the trust in the measurement."""
    predicted = _remaining(drawn, watched.moved[:, None], watched.until - start)
    measured = np.repeat(watched.rates[:, None], len(doubts), axis=1)
    faster = watched.rates.sum(axis=0) >= predicted.sum(axis=0)
    believed = doubts < -np.expm1(-watched.steady_minutes / np.where(faster, FASTER_MINUTES, SLOWER_MINUTES))
    profiles = {}
    for place in watched.heaviest:
        steady, until = watched.steady_part(place)
        if steady.shape[1] >= SHORTEST_STRETCH_MINUTES:
            profile = profiles[place] = Profile.drawn(steady, until, len(doubts), rng)
            believed[:, place] |= profile.is_periodic
            measured[:, :, place] = profile.rates
    starting = _in_start_up(drawn, watched.moved[0], watched.until - start, doubts) & (
        predicted[0] < measured[0]
    )
    used = np.array([believed & ~starting, believed])
    by_row = {int(watched.rows[n]): replace(own, used=used[:, :, n]) for n, own in profiles.items()}
    return np.where(used, measured, predicted), by_row


def _attributed(
    now: Situation, rows: Rows, drawn: Draws, rest: Floats, past: Minutes, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Of the running jobs in `rows`: their bandwidth in each future, and its mean."""
    rates = drawn.io / drawn.runtime
    means = np.median(rates, axis=1)
    measured = np.flatnonzero(np.isfinite(rest).all(axis=0))
    if not (len(measured) and len(rows)):
        return rates, means
    first, stop = max(measured[-1] + 1 - WINDOW_MINUTES, 0), measured[-1] + 1
    window = Minutes(past.first + 60 * first, stop - first)
    running = np.array([column_array(now.queue, "start"), np.full(len(now.queue), np.inf), cores(now.queue)])
    for way, name in enumerate(IO_TARGETS):
        start, end, cpus = np.hstack([running[:, rows], _unlogged(now, name, window)])
        opens, closes = (start - window.first) / 60, (end - window.first) / 60
        total, cpus = rest[way, first:stop], np.fmax(cpus, 1)
        busy = cpus @ (closes.clip(0, window.count) - opens.clip(0, window.count)) / window.count
        # Knowing nothing else, half of the unexplained traffic is the jobs', shared by their sizes.
        usual = 0.5 * np.nanmean(np.abs(total)) * cpus / max(busy, cpus.sum() / window.count, cpus.max())
        if not rates[way].any():
            normal = ndtri(draw_levels(np.arange(len(rows)), rates.shape[1], rng))
            rates[way] = usual[: len(rows)] * np.exp(
                UNPREDICTED_SCATTER * normal - UNPREDICTED_SCATTER**2 / 2
            )
        prior = Rates(usual.copy(), 3 * usual)
        prior.mean[: len(rows)] = np.median(rates[way], axis=0)
        # Draws are too few to show that any job may be heavy.
        prior.deviation[: len(rows)] = rates[way].std(axis=0) + 0.3 * usual[: len(rows)]
        floor, drift = _background(rest[way])
        found = attribute(total - floor, opens, closes, prior, drift)
        seen = np.flatnonzero(opens[: len(rows)] < window.count)
        means[way, seen] = found.mean[seen]
        rates[way][:, seen] = _moved_to(rates[way][:, seen], Rates(found.mean[seen], found.deviation[seen]))
    return rates, means


def _unlogged(now: Situation, name: str, window: Minutes) -> Floats:
    """The starts, ends and CPUs of jobs that ended in `window`, and whose bytes the log does not have."""
    start, end = column_array(now.past, "start"), column_array(now.past, "end")
    rows = np.flatnonzero((end > window.first) & (start < window.end) & now.past[name].isna().to_numpy())
    found = np.array([start[rows], end[rows], np.fmax(cores(now.past)[rows], 1)])
    return found[:, np.argsort((found[0] - found[1]) * found[2], kind="stable")[:MOST_UNLOGGED]]


def _background(rest: Floats) -> tuple[float, float]:
    """The level under which the unexplained traffic seldom falls, and how far it drifts in a few hours."""
    hours = np.median(rest[len(rest) % 60 :].reshape(-1, 60), axis=1)
    changes = np.abs(hours[2:] - hours[:-2])
    changes, hours = changes[np.isfinite(changes)], hours[np.isfinite(hours)]
    if len(changes) < 24:
        return 0.0, 0.1 * float(np.nanmean(np.abs(rest)))
    floor = max(float(np.quantile(hours, 0.1)), 0)
    return floor, 1.5 * float(np.median(changes))


def _moved_to(drawn: Floats, found: Rates) -> Floats:
    """Each job's draws keep their order, and get the mean and at most the deviation that were found.

    What is uncertain of each job is not so of their sum, which was measured. So every future gets that sum.
    """
    shapes = (drawn + 1) / (drawn + 1).mean(axis=0)
    uncertain = np.minimum(found.mean, found.deviation / np.maximum(shapes.std(axis=0), 1e-9))
    loose = uncertain * shapes
    moved: Floats = (
        found.mean - uncertain + loose * uncertain.sum() / (loose.sum(axis=1, keepdims=True) + 1e-9)
    )
    return moved


def _in_start_up(drawn: Draws, read_bytes: Floats, elapsed: Floats, doubts: Floats) -> Mask:
    """The futures in which a job's reads so far are those of its input, and end at the bytes that were drawn.

    That is likely early in a run, unless the job has already read far more than that. With no prediction,
    any early reads may be the input.
    """
    early = doubts > -np.expm1(-elapsed / (START_UP_SHARE * drawn.runtime))
    is_input = (read_bytes < 2 * drawn.io[0]) | (elapsed < 60 * START_UP_MINUTES) | (not drawn.io[0].any())
    starting: Mask = early & is_input
    return starting
