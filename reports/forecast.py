"""A forecast for a person: as a section of the report, and as the service's page."""

import base64
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MultipleLocator

from jobcast import burst_text
from jobcast.forecast import NO_IO, Band, Forecast, IoForecast, JobForecast, clock
from jobcast.jobs import Floats
from jobcast.reports.figures import (
    BLUE,
    GREEN,
    INK,
    MUTED,
    ORANGE,
    PURPLE,
    RED,
    inline_image,
    new_figure,
    png,
)
from jobcast.reports.pages import render
from jobcast.units import format_bytes

LISTED_JOBS = 200
DRAWN_JOBS = 40
# In inches. A phone gets a figure of its own, since the wide one would shrink until it could not be read.
WIDE, NARROW = 10.0, 3.6

_ORDER = {"waiting": 0, "blocked": 1, "never": 2, "running": 3}


def forecast_section(forecast: Forecast, find: str | None = None) -> Markup:
    """With `find`, even an empty one, it has a search box, and lists the jobs that match."""
    matching = [job for job in forecast.jobs if _matches(job, find or "")]
    matching.sort(key=lambda job: (_ORDER[job.status], job.next_event))
    io, jobs = forecast.io, _drawn(matching)
    return render(
        "forecast_section.html",
        forecast=forecast,
        find=find,
        matching=len(matching),
        jobs=matching[:LISTED_JOBS],
        words=burst_text,
        full=partial(clock, timezone=forecast.timezone),
        short=partial(_short_time, forecast),
        no_io=NO_IO,
        io_image=io
        and _picture(partial(_io_figure, forecast, io), "The forecast bandwidth and chance of a burst"),
        queue_image=jobs
        and _picture(partial(_queue_figure, forecast, jobs), "When jobs should start and end"),
    )


def forecast_page(forecast: Forecast, find: str = "") -> Markup:
    return render("forecast.html", forecast=forecast, section=forecast_section(forecast, find))


def bandwidth_axis(axis: Any, most: int = 7) -> None:
    """Logarithmic, with ticks at round binary sizes."""
    low, high = np.log2(axis.get_view_interval())
    step = next((size for size in (1, 2, 5, 10) if size * most >= high - low), 20)
    axis.set_ticks(2.0 ** np.arange(step * np.ceil(low / step), high, step))
    axis.set_ticks([], minor=True)
    axis.set_major_formatter(FuncFormatter(lambda rate, _: f"{format_bytes(rate)}/s"))


def _picture(figure: Callable[[float], Figure], description: str) -> Markup:
    narrow = base64.b64encode(png(figure(NARROW), dpi=200)).decode()
    source = Markup('<source media="(max-width: 600px)" srcset="data:image/png;base64,{}">').format(narrow)
    return Markup("<picture>{}{}</picture>").format(source, inline_image(figure(WIDE), description))


def _matches(job: JobForecast, find: str) -> bool:
    return any(find.casefold() in (text or "").casefold() for text in (job.job_id, job.user, job.name))


def _short_time(forecast: Forecast, moment: float) -> str:
    near = abs(moment - forecast.moment) < 5 * 86_400
    return clock(moment, forecast.timezone, "%a %H:%M" if near else "%d %b %H:%M")


def _drawn(jobs: list[JobForecast]) -> list[JobForecast]:
    """An even sample of the running jobs, then one of the waiting ones."""
    running, waiting = ([job for job in jobs if job.status == status] for status in ("running", "waiting"))
    most = max(DRAWN_JOBS // 3, DRAWN_JOBS - len(waiting))
    running = running[:: -(-len(running) // most) or 1]
    return running + waiting[:: -(-len(waiting) // (DRAWN_JOBS - len(running) or 1)) or 1]


def _time_axis(axes: Any, forecast: Forecast, width: float) -> None:
    """The data are hours from the forecast's moment, and the ticks fall on the site's whole hours."""
    ticks = 9 if width == WIDE else 3
    step = next((hours for hours in (1, 2, 3, 6, 12, 24) if forecast.horizon_hours / hours <= ticks), 72)
    hour, minute, second = map(int, clock(forecast.moment, forecast.timezone, "%H %M %S").split())
    axes.xaxis.set_major_locator(MultipleLocator(step, offset=-(hour + minute / 60 + second / 3600)))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda hours, _: _short_time(forecast, round(forecast.moment + 3600 * hours)))
    )
    axes.set_xlim(0, forecast.horizon_hours)


def _io_figure(forecast: Forecast, io: IoForecast, width: float) -> Figure:
    figure, (total, chance, ways) = new_figure(rows=3, width=width, height=6.8)
    total.get_gridspec().set_height_ratios([5, 2.8, 3])
    hours: Floats = (io.first_minute - forecast.moment) / 3600 + np.arange(len(io.burst_probability)) / 60
    threshold = io.threshold_bytes_per_second
    lowest = min(threshold / 8, *(0.7 * min(band.p10) for band in (io.read, io.write)))
    floor, ceiling = max(threshold / 500, lowest), max(4 * threshold, 1.5 * max(io.total.p90))

    def draw(axes: Any, band: Band, colour: str, label: str) -> None:
        axes.fill_between(hours, band.p10, band.p90, color=colour, alpha=0.18, linewidth=0)
        axes.plot(hours, band.p50, color=colour, linewidth=1.5, label=label)

    draw(total, io.total, BLUE, "median, 80 % range")
    draw(ways, io.read, GREEN, "read")
    draw(ways, io.write, PURPLE, "written")
    total.axhline(threshold, color=RED, linewidth=1, linestyle="--", label="burst threshold")
    if forecast.score and forecast.score.moment == forecast.moment and forecast.score.actual_bytes_per_second:
        actual = np.array(forecast.score.actual_bytes_per_second, dtype=np.float64)
        total.plot(hours, actual, color=INK, linewidth=0.9, label="what happened")
    _draw_chance(chance, hours, io, width)
    for number, burst in enumerate(io.bursts):
        span = [(moment - forecast.moment) / 3600 for moment in (burst.start, burst.end)]
        chance.axvspan(*span, color=ORANGE, alpha=0.13, linewidth=0)
        total.hlines(burst.peak_bytes_per_second, *span, ORANGE, label=None if number else "a burst's peak")
    for axes, title in (total, "File-system bandwidth"), (ways, "Reads and writes"):
        axes.set(yscale="log", ylim=(floor, ceiling))
        bandwidth_axis(axes.yaxis)
        _head(axes, title, width)
    for axes in total, ways, chance:
        _time_axis(axes, forecast, width)
    return figure


def _draw_chance(axes: Any, hours: Floats, io: IoForecast, width: float) -> None:
    axes.fill_between(hours, 100 * np.array(io.burst_probability), color=ORANGE, alpha=0.75, linewidth=0)
    axes.axhline(100 * io.base_rate, color=INK, linewidth=1, linestyle=":", label="base rate")
    if io.skill_horizon_hours is not None and io.skill_horizon_hours < hours[-1]:
        beyond = io.skill_horizon_hours, hours[-1] + 1
        axes.axvspan(*beyond, color=MUTED, alpha=0.15, linewidth=0, zorder=0, label="no skill shown")
    axes.set(ylim=(0, 100), yticks=[0, 25, 50, 75], yticklabels=["0", "25 %", "50 %", "75 %"])
    _head(axes, "Chance of a burst", width)


def _head(axes: Any, title: str, width: float) -> None:
    """The title and the legend, on one line if there is room."""
    if width == WIDE:
        axes.set_title(title)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=4, borderaxespad=0)
    else:
        place = {"loc": "lower left", "bbox_to_anchor": (-0.25, 1), "borderaxespad": 0, "columnspacing": 1}
        axes.legend(title=title, alignment="left", ncols=2, fontsize=8.5, title_fontsize=10.5, **place)


def _queue_figure(forecast: Forecast, jobs: list[JobForecast], width: float) -> Figure:
    figure, (axes,) = new_figure(width=width, height=1 + 0.16 * len(jobs))
    for row, job in enumerate(jobs):
        assert job.start and job.end
        times = (job.start.p10, job.start.p50, job.end.p50, job.end.p90)
        earliest, start, end, latest = ((moment - forecast.moment) / 3600 for moment in times)
        colour = GREEN if job.status == "running" else BLUE
        axes.barh(row, latest - earliest, 0.7, earliest, color=colour, alpha=0.2, linewidth=0)
        axes.barh(row, max(end - start, forecast.horizon_hours / 500), 0.7, start, color=colour, linewidth=0)
        if start > forecast.horizon_hours:
            label = f"starts {_short_time(forecast, job.start.p50)} "
            axes.text(forecast.horizon_hours, row, label, ha="right", va="center", fontsize=7.5)
    axes.set_yticks(range(len(jobs)), [job.job_id[-20:] for job in jobs], fontsize=7.5)
    axes.set_ylim(len(jobs) - 0.4, -0.6)
    axes.grid(axis="y", visible=False)
    _time_axis(axes, forecast, width)
    key = [Patch(color=GREEN, label="running"), Patch(color=BLUE, label="waiting")]
    key.append(Patch(color=BLUE, alpha=0.2, linewidth=0, label="early start to late end"))
    figure.legend(handles=key, loc="outside upper left", ncols=3 if width == WIDE else 2, columnspacing=1)
    return figure
