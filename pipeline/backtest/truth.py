"""The bandwidth that a backtest's forecasts are judged by, and the minutes in which they are judged."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jobcast.forecasting.futures import DAY
from jobcast.forecasting.past_traffic import logged_traffic
from jobcast.jobs import Floats, Mask, column_array, runtime_seconds
from jobcast.pipeline.forecast.site import Site, has_io
from jobcast.simulation.bandwidth import Minutes, measured_timeline, timeline
from jobcast.targets import IO_TARGETS

DAY_MINUTES = DAY // 60


@dataclass(frozen=True)
class Truth:
    """`scored` are the minutes in which the latest jobs ran. `known` has a day more before them, and NaN for gaps.

    It `is_measured` if it is the measured series, and else it is the jobs' sum.
    """

    scored: Minutes
    known: Floats
    is_measured: bool

    @classmethod
    def of(cls, site: Site, count: int) -> Self:
        """For the latest `count` jobs. A series is used if forecasts use it today, or if it covers most of them."""
        ran = site.jobs[runtime_seconds(site.jobs) > 0]
        if len(site.series) or not has_io(ran):
            measured = cls._over(site, ran["start"].to_numpy(), ran["end"].max(), count, is_measured=True)
            is_known, minutes = np.isfinite(measured.actual), measured.scored
            covers_most = is_known.sum() > _occupied(site, minutes).sum() / 2
            if covers_most or is_known[-DAY_MINUTES:].any() or not has_io(ran):
                return measured
        ran = ran[ran[list(IO_TARGETS)].notna().any(axis=1)]
        return cls._over(site, ran["start"].to_numpy(), ran["end"].max(), count, is_measured=False)

    @classmethod
    def _over(cls, site: Site, starts: Floats, closes: float, count: int, is_measured: bool) -> Self:
        scored = Minutes.between(np.sort(starts)[-count:][0], closes)
        minutes = Minutes(scored.first - DAY, scored.count + DAY_MINUTES)
        if is_measured:
            known = measured_timeline(site.series, minutes).sum(axis=0)
        else:
            known = logged_traffic(site.jobs, minutes)
        # A day on which nothing ran is a gap in the log, not a day without IO.
        days = np.arange(minutes.count) // DAY_MINUTES
        return cls(
            scored, np.where(np.isin(days, days[_occupied(site, minutes)]), known, np.nan), is_measured
        )

    @property
    def actual(self) -> Floats:
        return self.known[DAY_MINUTES:]

    @property
    def hours(self) -> Floats:
        """The whole hours at which a forecast can be judged."""
        hours = 3600 * np.arange(np.ceil(self.scored.first / 3600), self.scored.end / 3600)
        return hours[np.isfinite(self.at(hours))]

    def at(self, moments: Floats) -> Floats:
        """The bandwidth of the minutes that begin at `moments`."""
        places = DAY_MINUTES + ((moments - self.scored.first) // 60).astype(np.int64)
        rates: Floats = np.concatenate([[np.nan], self.known, [np.nan]]).take(places + 1, mode="clip")
        return rates

    def before(self, moments: Floats) -> Floats:
        """The bandwidth of the minute before each moment, which is taken as idle if it is not known."""
        return np.nan_to_num(self.at(moments - 60))


def _occupied(site: Site, minutes: Minutes) -> Mask:
    start, end = (column_array(site.jobs, name) for name in ("start", "end"))
    return timeline(start, end, end - start, minutes) > 0
