"""Corrects what the futures say by the site's own traffic, and by how its earlier forecasts turned out.

The chance of a burst and the band both come from one mixture of `ensemble`'s members, weighted by `track_record`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jobcast.forecast import Band
from jobcast.forecasting import ensemble
from jobcast.forecasting.futures import Futures
from jobcast.forecasting.past_traffic import PastTraffic
from jobcast.forecasting.snapshot import Situation
from jobcast.forecasting.track_record import BAND_LEVELS, LEADS, RECORD, TrackRecord, between_knots
from jobcast.jobs import Floats

LEAST_PROBABILITY, MOST_PROBABILITY = 0.001, 0.99


@dataclass(frozen=True)
class Pool:
    """`weights` have a row for each minute and a column for each member. So have the `past_chances`, for the
    members that do not come from the futures.
    """

    threshold: float
    weights: Floats
    past_chances: Floats

    def chance(self, total: Floats) -> Floats:
        """Each minute's probability of a burst, if the futures (rows) had this bandwidth."""
        members = ensemble.from_futures(total, np.arange(total.shape[1]))
        shares = [(member > self.threshold).mean(axis=0) for member in members]
        chances = np.column_stack([*shares, self.past_chances])
        pooled: Floats = (self.weights * chances).sum(axis=1)
        return np.clip(pooled, LEAST_PROBABILITY, MOST_PROBABILITY)


@dataclass(frozen=True)
class Calibration(Pool):
    """Of one forecast. `record` is what later ones need of it."""

    base_rate: float
    total: Band
    read: Band
    write: Band
    skill_horizon_hours: float | None
    checked_forecasts: int
    record: bytes


def calibrate(now: Situation, futures: Futures, earlier: Sequence[bytes] = ()) -> Calibration:
    """`now` has a threshold. `earlier` are the records of earlier forecasts, oldest first."""
    threshold, total = now.threshold_bytes_per_second, futures.read + futures.write
    assert threshold is not None
    past, leads = PastTraffic.of(now), np.arange(total.shape[1])
    track, knots = TrackRecord(earlier, past), between_knots(leads)
    weights = track.weights(threshold)
    climates, rates = ensemble.climates(past, threshold)
    # With no fresh measurement, the last hour that is known stands in for the analogues.
    analogues = np.repeat(climates[0][:, None], len(leads), axis=1)
    if ensemble.is_fresh(past):
        analogues = ensemble.analogues(past, threshold, leads)
    by_lead = ensemble.quantiles_of([*ensemble.from_futures(total, leads), analogues])
    members = np.concatenate([by_lead, np.broadcast_to(climates, (len(leads), *climates.shape))], axis=1)
    past_chances = np.column_stack([(analogues > threshold).mean(axis=0), np.tile(rates, (len(leads), 1))])
    pool = Pool(threshold, knots @ weights, past_chances)
    chance, base_rate = pool.chance(total), float(np.clip(rates[-1], LEAST_PROBABILITY, MOST_PROBABILITY))
    band = ensemble.pooled_quantiles(members, pool.weights, knots @ track.levels(weights)).T
    band = _agreeing(band, chance, threshold)

    kept = np.minimum(LEADS, leads[-1])
    chances = np.where(kept == LEADS, chance[kept], np.nan)
    record = futures.minutes.first, threshold, base_rate, ensemble.is_fresh(past), chances
    read_share, skill = _read_share(futures.read, total), track.skill(threshold, len(leads) / 60)
    return Calibration(
        *(pool.threshold, pool.weights, pool.past_chances),
        base_rate=base_rate,
        total=_whole_bytes(band),
        read=_whole_bytes(band * read_share),
        write=_whole_bytes(band * (1 - read_share)),
        skill_horizon_hours=skill.horizon_hours,
        checked_forecasts=skill.forecasts,
        record=np.array((*record, by_lead[kept], climates), RECORD).tobytes(),
    )


def _agreeing(band: Floats, chance: Floats, threshold: float) -> Floats:
    """The p90 is over the threshold just when the chance is over 10 %, and likewise the p50 and the p10."""
    over, edge = chance > 1 - BAND_LEVELS[:, None], np.floor(threshold)
    return np.where(over, np.maximum(band, edge + 1), np.minimum(band, edge))


def _read_share(read: Floats, total: Floats) -> Floats:
    """For each minute. Each future with traffic has one vote, and a minute with none takes the overall share."""
    shares, busy = read / np.where(total > 0, total, 1), (total > 0).sum(axis=0)
    overall = shares.sum() / busy.sum() if busy.any() else 0.5
    return np.where(busy > 0, shares.sum(axis=0) / np.maximum(busy, 1), overall)


def _whole_bytes(band: Floats) -> Band:
    low, middle, high = np.floor(band[0]), band[1].round(), np.ceil(band[2])
    return Band(p10=low.tolist(), p50=middle.tolist(), p90=high.tolist())
