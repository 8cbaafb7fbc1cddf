"""A forecast's IO: the next burst, the bandwidth, and each burst's causes. The page and the report share it."""

import math

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from jobcast import burst_text
from jobcast.forecast import NO_IO, Band, Forecast, IoForecast
from jobcast.jobs import Floats
from jobcast.reports import charts
from jobcast.reports.charts import Colour, Rule, Series, Span
from jobcast.reports.pages import render
from jobcast.reports.shell import Shell
from jobcast.units import format_chance

# A screen has no room for more. Beyond it, a point stands for the highest of a few minutes.
MOST_POINTS = 720


def io_section(shell: Shell, forecast: Forecast, sees_all_users: bool = True) -> Markup:
    """`forecast` must already be reduced to what the viewer may see. Advice to hold jobs is for those who see all."""
    now = shell.now if forecast.live else forecast.moment
    io = forecast.io
    return render(
        "io_section.html",
        shell,
        forecast=forecast,
        io=io,
        now=now,
        has_run_out=now >= forecast.moment + 3600 * forecast.horizon_hours,
        bursts=[burst for burst in io.bursts if burst.end > now] if io else [],
        charts=_charts(forecast, io) if io else [],
        minutes_per_point=_step(io) if io else 1,
        words=burst_text,
        no_io=NO_IO,
        sees_all_users=sees_all_users,
    )


def _step(io: IoForecast) -> int:
    return max(math.ceil(len(io.burst_probability) / MOST_POINTS), 1)


def _charts(forecast: Forecast, io: IoForecast) -> list[Markup]:
    """The bandwidth, the chance of a burst, and reads and writes."""
    firsts = np.arange(0, len(io.burst_probability), _step(io))
    moments, zone = io.first_minute + 60 * firsts, forecast.timezone

    def highest(minutes: ArrayLike) -> Floats:
        return np.asarray(np.fmax.reduceat(np.array(minutes, dtype=np.float64), firsts))

    def banded(name: str, band: Band, colour: Colour) -> Series:
        return Series(name, highest(band.p50), colour, low=highest(band.p10), high=highest(band.p90))

    threshold, score = io.threshold_bytes_per_second, forecast.score
    total, peaks = (
        [banded("forecast", io.total, "blue")],
        [burst.peak_bytes_per_second for burst in io.bursts],
    )
    if score and score.moment == forecast.moment and score.actual_bytes_per_second:
        actual = highest(np.array(score.actual_bytes_per_second, dtype=np.float64))
        total.append(Series("what happened", actual, "ink"))
        peaks.append(np.nanmax(actual, initial=0))
    lowest = min(threshold / 8, *(0.7 * min(band.p10) for band in (io.read, io.write)))
    limits = max(threshold / 500, lowest, 1), max(4 * threshold, 1.5 * max([*io.total.p90, *peaks]), 2)
    rates = charts.BANDWIDTH.but(log=True, limits=limits)
    levels = [
        Span("a burst's peak", each.start, each.end, "orange", each.peak_bytes_per_second)
        for each in io.bursts
    ]
    shaded = [Span("burst", burst.start, burst.end, "orange") for burst in io.bursts]
    if io.skill_horizon_hours is not None:
        believed_until = forecast.moment + 3600 * io.skill_horizon_hours
        if believed_until < moments[-1]:
            shaded.append(Span("no better than the base rate so far", believed_until, moments[-1]))
    return [
        charts.over_time(
            "File-system bandwidth, with its 80 % range",
            moments,
            total,
            rates,
            timezone=zone,
            rules=[Rule("burst threshold", threshold)],
            spans=levels,
            height=280,
        ),
        charts.over_time(
            "Chance of a burst in each minute",
            moments,
            [Series("chance", highest(io.burst_probability), "orange", "area")],
            charts.SHARE.but(limits=(0, 1), format=format_chance, ticks=(0.25, 0.5, 0.75)),
            timezone=zone,
            rules=[Rule("base rate", io.base_rate, "ink")],
            spans=shaded,
            height=170,
        ),
        charts.over_time(
            "Reads and writes, with their 80 % ranges",
            moments,
            [banded("read", io.read, "green"), banded("written", io.write, "purple")],
            rates,
            timezone=zone,
        ),
    ]
