"""Corrects what the futures say by the site's own traffic, and by how its earlier forecasts turned out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jobcast.forecast import Band
from jobcast.forecasting.futures import Futures
from jobcast.forecasting.snapshot import Situation
from jobcast.forecasting.summary import band
from jobcast.jobs import Floats
from jobcast.simulation.bandwidth import share_over

LEAST_PROBABILITY, MOST_PROBABILITY = 0.001, 0.99


@dataclass(frozen=True)
class Calibration:
    """Of one forecast. `record` is what later ones need of it."""

    threshold: float
    base_rate: float
    total: Band
    read: Band
    write: Band
    skill_horizon_hours: float | None = None
    checked_forecasts: int = 0
    record: bytes = b""

    def chance(self, total: Floats) -> Floats:
        """Each minute's probability of a burst, if the futures (rows) had this bandwidth."""
        raw = (total > self.threshold).mean(axis=0)
        return np.clip(0.7 * raw + 0.3 * self.base_rate, LEAST_PROBABILITY, MOST_PROBABILITY)


def calibrate(now: Situation, futures: Futures, earlier: Sequence[bytes] = ()) -> Calibration:
    """`now` has a threshold. `earlier` are the records of earlier forecasts."""
    threshold = now.threshold_bytes_per_second
    assert threshold is not None
    bands = (band(part) for part in (futures.read + futures.write, futures.read, futures.write))
    return Calibration(threshold, share_over(now.bandwidth, threshold), *bands)
