"""The bursts to report, from each minute's calibrated chance and the calibrated band."""

import numpy as np
import pandas as pd

from jobcast.forecast import Band, Burst
from jobcast.forecasting.causes import Queue, job_causes, shares_of, sweep_causes, user_causes
from jobcast.forecasting.futures import Futures
from jobcast.forecasting.holds import Chance, Outlook, best_hold
from jobcast.jobs import Floats

# A chance that flickers about the cut makes one burst: only a dip that is both deep and long ends it.
BRIDGED_MINUTES = 30
SHALLOW_DIP = 0.7


def likely_windows(chance: Floats, least: float) -> list[tuple[int, int]]:
    """From a minute that is likely enough to one past the last."""
    nearly = np.flatnonzero(chance >= SHALLOW_DIP * least)
    stretches = np.split(nearly, np.flatnonzero(np.diff(nearly) > BRIDGED_MINUTES + 1) + 1)
    likely = (stretch[chance[stretch] >= least] for stretch in stretches)
    return [(int(minutes[0]), int(minutes[-1]) + 1) for minutes in likely if len(minutes)]


def level_if_over(chance: Floats, band: Band, threshold: float) -> Floats:
    """Each minute's median bandwidth if it is a burst. It lies between the band's p50 and its p90.

    That is the quantile halfway into the part that is over the threshold, interpolated on the logarithmic scale.
    """
    low, high = (np.maximum(level, threshold) for level in (band.p50, band.p90))
    level_of_low = np.clip(1 - chance, 0.5, 0.89)
    way = np.clip((1 - chance / 2 - level_of_low) / (0.9 - level_of_low), 0, 1)
    levels: Floats = low * (high / low) ** way
    return levels


def bursts(
    queue: pd.DataFrame,
    futures: Futures,
    threshold: float,
    least_probability: float,
    chance: Chance,
    total_band: Band,
) -> list[Burst]:
    """The windows that are likely enough to be over `threshold`, what fills them, and what to hold."""
    total = futures.read + futures.write
    chances = chance(total)
    windows = likely_windows(chances, least_probability)
    if not windows:
        return []
    jobs, outlook = Queue.of_table(queue), Outlook(futures, threshold, chance, least_probability)
    levels = np.where(chances >= least_probability, level_if_over(chances, total_band, threshold), 0)
    found = []
    for first, stop in windows:
        shares = shares_of(futures, threshold, first, stop)
        found.append(
            Burst(
                start=futures.minutes.first + 60 * first,
                end=futures.minutes.first + 60 * stop,
                probability=outlook.chance_within(total, first, stop),
                expected_minutes=chances[first:stop].sum().round(1),
                peak_bytes_per_second=levels[first:stop].max(),
                users=user_causes(jobs, shares.jobs),
                sweeps=sweep_causes(jobs, shares.jobs),
                causes=job_causes(jobs, shares.jobs),
                running_share=min(shares.jobs[jobs.running].sum(), 1.0),
                unsubmitted_share=shares.unsubmitted,
                background_share=shares.background,
                hold=best_hold(jobs, outlook, shares.jobs, first, stop),
            )
        )
    return found
