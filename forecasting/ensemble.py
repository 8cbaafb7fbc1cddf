"""Six forecasts of the bandwidth, and their weighted mixture (a linear pool).

Two come from the futures, and four from the site's past traffic alone. Each member is held as its `QUANTILES`,
so that it can be judged later at any threshold. A lead is the number of minutes from the forecast's first.
"""

import numpy as np
from scipy.special import ndtri

from jobcast.forecasting.past_traffic import PastTraffic
from jobcast.jobs import Floats, Rows

FROM_FUTURES = ("futures", "blurred")
FROM_PAST = ("last_minute", "last_hour", "last_days", "last_weeks")
MEMBERS = (*FROM_FUTURES, *FROM_PAST)
QUANTILES = 50

# How far the blurred futures stray, as deviations of the logarithms of their bandwidths and of their leads.
BLUR_BANDWIDTH, BLUR_LEAD = 1.0, 0.3
# A past minute counts for 1/e of the latest when it is this much older.
HOUR_MINUTES, DAYS_MINUTES, WEEKS_MINUTES = 30, 2 * 1440, 20 * 1440
# A measurement that is older than this does not say what the bandwidth is now.
FRESH_MINUTES = 20
_MEASURING_ERROR = 0.01
# A short history has not seen all that can happen. So it is padded with these minutes of a site at large: a
# log-normal distribution, with the threshold one deviation above the mean as a fitted one is.
PADDING_MINUTES, PADDING_DEVIATION = 360, 2.0

_LEVELS = (np.arange(QUANTILES) + 0.5) / QUANTILES


def is_fresh(past: PastTraffic) -> bool:
    return past.is_measured and bool(np.isfinite(past.bytes_per_second[-FRESH_MINUTES:]).any())


def from_past(past: PastTraffic, threshold: float) -> tuple[Floats, Floats]:
    """The quantiles of each member of `FROM_PAST`, and its chance of a burst. They are the same at every lead."""
    known = np.flatnonzero(np.isfinite(past.bytes_per_second))
    rates, ages = past.bytes_per_second[known], known.max(initial=0) - known
    padded = np.append(rates, threshold * np.exp(PADDING_DEVIATION * (ndtri(_LEVELS) - 1)))
    order = np.argsort(padded)

    def remembered(minutes: float) -> tuple[Floats, float]:
        padding = np.full(QUANTILES, PADDING_MINUTES * minutes / WEEKS_MINUTES / QUANTILES)
        weights = np.append(np.exp(-ages / minutes), padding)
        below = np.cumsum(weights[order]) / weights.sum()
        return padded[order[np.searchsorted(below, _LEVELS)]], np.average(padded > threshold, weights=weights)

    hour, days, weeks = (remembered(minutes) for minutes in (HOUR_MINUTES, DAYS_MINUTES, WEEKS_MINUTES))
    minute = hour
    if is_fresh(past):
        level = rates[-1] * np.exp(_MEASURING_ERROR * ndtri(_LEVELS))
        minute = level, np.mean(level > threshold)
    quantiles, chances = zip(minute, hour, days, weeks, strict=True)
    return np.array(quantiles), np.array(chances)


def from_futures(total: Floats, leads: Rows) -> list[Floats]:
    """The members of `FROM_FUTURES`. Each has a row for each future, and a column for each of the `leads`."""
    rng = np.random.default_rng(0)
    normal = ndtri((np.arange(len(total)) + 0.5) / len(total))
    larger, later = (np.exp(blur * rng.permutation(normal))[:, None] for blur in (BLUR_BANDWIDTH, BLUR_LEAD))
    moved = np.minimum(leads * later, total.shape[1] - 1).astype(np.int64)
    return [total[:, leads], np.take_along_axis(total, moved, axis=1) * larger]


def quantiles_of(members: list[Floats]) -> Floats:
    """By lead, member and level."""
    places = (_LEVELS * len(members[0])).astype(np.int64)
    quantiles: Floats = np.sort(members, axis=1)[:, places].transpose(2, 0, 1)
    return quantiles


def pooled_quantiles(quantiles: Floats, weights: Floats, levels: Floats) -> Floats:
    """The mixture's quantiles at `levels`. Every table has a row for each lead."""
    values = quantiles.reshape(len(quantiles), -1)
    order = np.argsort(values, axis=1, kind="stable")
    below = np.take_along_axis(weights, order // QUANTILES, axis=1).cumsum(axis=1) / QUANTILES
    places = (below[:, None] < levels[:, :, None]).sum(axis=2)
    return np.take_along_axis(values, np.take_along_axis(order, places, axis=1), axis=1)
