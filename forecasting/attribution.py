"""Shares out a measured total among the jobs that ran, by the steps in it when they started and ended.

Each job has one unknown bandwidth, and the total is their sum, plus a background that drifts, plus noise. That is
solved as a Kalman update is, with the predictions as the prior. The update is repeated with new variances, which
gives heavy tails to both the prior and the noise: one job may take a whole step, and a spike moves no job.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.ndimage import median_filter, uniform_filter1d

from jobcast.jobs import Floats, Rows

WINDOW_MINUTES = 2880
# How many minutes before the last measurement each bin opens. Older minutes matter less, and get wider bins.
_BINS = np.r_[1:5, 5:120:5, 120:720:15, 720 : WINDOW_MINUTES + 1 : 30]
LONGEST_SAMPLE_MINUTES = 15
DRIFT_MINUTES = 180
ROUNDS = 6
# The degrees of freedom of the Student's t distributions that the rounds fit.
_TAILS = 2.0
_NEARBY_BINS = 9
_MOST_RISES = 40
# No measurement is taken as closer than this share of itself.
_PRECISION = 0.01


class Rates(NamedTuple):
    """Bytes a second, for each job."""

    mean: Floats
    deviation: Floats


def attribute(total: Floats, opens: Floats, closes: Floats, prior: Rates, drift: float) -> Rates:
    """`total` has a value or NaN for each minute, and a value for the last. Jobs run from `opens` to `closes`,
    in minutes from its beginning. `drift` is the deviation of the background.
    """
    edges = _edges(total, opens)
    measured = np.append(0, np.isfinite(total).cumsum())
    reached = [np.interp(times, np.arange(len(measured)), measured) for times in (opens, closes)]
    low, high = measured[edges[:-1], None], measured[edges[1:], None]
    shares = (np.clip(reached[1], low, high) - np.clip(reached[0], low, high)) / (high - low)
    levels = np.add.reduceat(np.nan_to_num(total), edges[:-1]) / (high - low)[:, 0]
    middles = (edges[:-1] + edges[1:]) / 2
    background = drift**2 * np.exp(-np.abs(middles - middles[:, None]) / DRIFT_MINUTES)
    return _updated(prior, shares, levels, background)


def _edges(total: Floats, opens: Floats) -> Rows:
    """Of bins that each hold a measurement. They open where the value changes, so that no sample is split."""
    changes = np.flatnonzero(np.diff(total, prepend=np.nan) != 0)
    wanted = np.maximum(len(total) - _BINS, 0)
    nearest = changes[np.searchsorted(changes, wanted, side="right") - 1]
    edges = np.where(wanted - nearest < LONGEST_SAMPLE_MINUTES, nearest, wanted)
    # The largest rises at jobs' starts get edges of their own, which tell apart jobs that started in one bin.
    at_starts = changes[1:][np.isin(changes[1:], [np.floor(opens), np.ceil(opens)])]
    rises = np.nan_to_num(total[at_starts] - total[at_starts - 1])
    edges = np.union1d(edges, at_starts[np.argsort(-rises, kind="stable")[:_MOST_RISES]])
    return np.append(edges[np.logical_or.reduceat(np.isfinite(total), edges)], len(total))


def _updated(prior: Rates, shares: Floats, levels: Floats, background: Floats) -> Rates:
    """`shares` says for how much of each bin (a row) each job ran."""
    size = uniform_filter1d(np.abs(levels), _NEARBY_BINS)
    least = (_PRECISION * levels) ** 2 + (_PRECISION**2 * size.max()) ** 2 + 1
    # Noise changes most bins, and steps only a few.
    noise = median_filter(np.diff(levels, prepend=levels[0]) ** 2, 2 * _NEARBY_BINS + 1) + least
    # However light a job was predicted to be, it may be the cause of the rise at its start.
    first, padded = (shares > 0).argmax(axis=0), np.pad(levels, (1, 2), mode="edge")
    rises = np.minimum(padded[first + 2], padded[first + 3]) - padded[first]
    centre, variance = prior.mean, prior.deviation**2 + (rises.clip(0) ** 2 - 4 * noise[first]).clip(0)
    for _ in range(ROUNDS):
        covariance = (shares * variance) @ shares.T + background + np.diag(noise)
        # The jitter keeps the factorisation possible where variances are many powers of ten apart.
        covariance += np.diag(1e-10 * np.diag(covariance))
        inverse = cho_solve(cho_factor(covariance), np.eye(len(levels)))
        pulls = inverse @ (levels - shares @ centre)
        mean = centre + variance * (pulls @ shares)
        left = variance * (1 - variance * ((inverse @ shares) * shares).sum(axis=0)).clip(0)
        # A job that would have to move less than nothing is held at zero for the next round.
        negative = mean < 0
        centre = np.where(negative, 0, centre)
        freed = (_TAILS * prior.deviation**2 + (mean - prior.mean) ** 2 + left) / (_TAILS + 1)
        variance = np.where(negative, left / 10, np.where(centre == prior.mean, freed, variance + mean**2))
        misses = (noise * pulls) ** 2 + noise * (1 - noise * np.diag(inverse)).clip(0)
        nearby = uniform_filter1d(misses, _NEARBY_BINS).clip(0)
        noise = np.maximum((_TAILS * nearby + misses) / (_TAILS + 1), least)
    return Rates(mean.clip(0), np.sqrt(left))
