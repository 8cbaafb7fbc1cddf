"""Six forecasts of the bandwidth, and their weighted mixture (a linear pool).

Two come from the futures, and four from the site's past traffic alone. Each member is held as its `QUANTILES`,
so that it can be judged later at any threshold. A lead is the number of minutes from the forecast's first.
"""

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import ndtri

from jobcast.forecasting.past_traffic import PastTraffic
from jobcast.jobs import Floats, Rows

BY_LEAD = ("futures", "blurred", "analogues")
AT_EVERY_LEAD = ("last_hour", "last_days", "last_weeks")
MEMBERS = (*BY_LEAD, *AT_EVERY_LEAD)
QUANTILES = 50

# How far the blurred futures stray, as deviations of the logarithms of their bandwidths and of their leads.
BLUR_BANDWIDTH, BLUR_LEAD = 1.0, 0.3
# A past minute counts for 1/e of the latest when it is this much older.
HOUR_MINUTES, DAYS_MINUTES, WEEKS_MINUTES = 30, 2 * 1440, 20 * 1440
# A measurement that is older than this does not say what the bandwidth is now.
FRESH_MINUTES = 20
# Analogues are past minutes with a like bandwidth, and a like ratio of it to the median of the minutes before.
ANALOGUES, MEDIAN_MINUTES = 400, 31
# Differences in bandwidth that are far under this share of the threshold do not count.
_FLOOR_SHARE = 0.01
_FARTHEST = 2.0
_MEASURING_ERROR = 0.01
# A short history has not seen all that can happen. So it is padded with these minutes of a site at large: a
# log-normal distribution, with the threshold one deviation above the mean as a fitted one is.
PADDING_MINUTES, PADDING_DEVIATION = 360, 2.0

_LEVELS = (np.arange(QUANTILES) + 0.5) / QUANTILES


def is_fresh(past: PastTraffic) -> bool:
    return past.is_measured and bool(np.isfinite(past.bytes_per_second[-FRESH_MINUTES:]).any())


def climates(past: PastTraffic, threshold: float) -> tuple[Floats, Floats]:
    """The quantiles of each member of `AT_EVERY_LEAD`, and its chance of a burst."""
    known = np.flatnonzero(np.isfinite(past.bytes_per_second))
    rates, ages = past.bytes_per_second[known], known.max(initial=0) - known
    padded = np.append(rates, threshold * np.exp(PADDING_DEVIATION * (ndtri(_LEVELS) - 1)))
    order = np.argsort(padded)

    def remembered(minutes: float) -> tuple[Floats, float]:
        padding = np.full(QUANTILES, PADDING_MINUTES * minutes / WEEKS_MINUTES / QUANTILES)
        weights = np.append(np.exp(-ages / minutes), padding)
        below = np.cumsum(weights[order]) / weights.sum()
        return padded[order[np.searchsorted(below, _LEVELS)]], np.average(padded > threshold, weights=weights)

    quantiles, chances = zip(*map(remembered, (HOUR_MINUTES, DAYS_MINUTES, WEEKS_MINUTES)), strict=True)
    return np.array(quantiles), np.array(chances)


def analogues(past: PastTraffic, threshold: float, leads: Rows) -> Floats:
    """A row for each analogue: the last measured bandwidth, changed as the analogue's own then changed.

    So a level is kept for as long as such levels last at this site, and a checkpoint's peak is not.
    """
    known = np.flatnonzero(np.isfinite(past.bytes_per_second))
    rates, floor = past.bytes_per_second[known], _FLOOR_SHARE * threshold
    levels = np.log(rates + floor)
    peaks = levels - median_filter(levels, MEDIAN_MINUTES, mode="nearest", origin=MEDIAN_MINUTES // 2)
    # Neighbouring minutes are much the same, and the latest have yet to show what follows them.
    earlier = np.arange(0, len(known) - MEDIAN_MINUTES, 2)
    distances = np.abs(levels[earlier] - levels[-1]) + np.abs(peaks[earlier] - peaks[-1])
    nearest = np.argsort(distances, kind="stable")[: min(ANALOGUES, len(earlier) // 4)]
    chosen = np.full(QUANTILES, len(known) - 1)
    if len(nearest):
        # Of a rare peak there are few analogues, and ordinary minutes must not make up the number.
        chosen = earlier[nearest[distances[nearest] <= distances[nearest[len(nearest) // 10]] + _FARTHEST]]
    ahead = len(past.bytes_per_second) - known[-1] + leads
    later = rates.take(chosen[:, None] + ahead, mode="clip")
    scaled = (later + floor) * ((rates[-1] + floor) / (rates[chosen, None] + floor)) - floor
    errors = np.exp(_MEASURING_ERROR * np.random.default_rng(0).standard_normal((len(chosen), 1)))
    courses: Floats = np.maximum(scaled, 0) * errors
    return courses


def from_futures(total: Floats, leads: Rows) -> list[Floats]:
    """The futures, and the blurred ones. Each has a row for each future, and a column for each of the `leads`."""
    rng = np.random.default_rng(0)
    normal = ndtri((np.arange(len(total)) + 0.5) / len(total))
    larger, later = (np.exp(blur * rng.permutation(normal))[:, None] for blur in (BLUR_BANDWIDTH, BLUR_LEAD))
    moved = np.minimum(leads * later, total.shape[1] - 1).astype(np.int64)
    return [total[:, leads], np.take_along_axis(total, moved, axis=1) * larger]


def quantiles_of(members: list[Floats]) -> Floats:
    """By lead, member and level."""
    return np.stack(
        [np.sort(rows, axis=0)[(_LEVELS * len(rows)).astype(np.int64)].T for rows in members], axis=1
    )


def pooled_quantiles(quantiles: Floats, weights: Floats, levels: Floats) -> Floats:
    """The mixture's quantiles at `levels`. Every table has a row for each lead."""
    values = quantiles.reshape(len(quantiles), -1)
    order = np.argsort(values, axis=1, kind="stable")
    below = np.take_along_axis(weights, order // QUANTILES, axis=1).cumsum(axis=1) / QUANTILES
    places = (below[:, None] < levels[:, :, None]).sum(axis=2)
    return np.take_along_axis(values, np.take_along_axis(order, places, axis=1), axis=1)
