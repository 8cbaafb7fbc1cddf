"""Scores the burst forecast on generated sites: its chances, its band, and the user that it names first.

Usage: python benchmarks/demo_bursts.py [SEED...]
"""

import sys
import tempfile
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from jobcast.forecasting.bursts import bursts
from jobcast.home import Home
from jobcast.pipeline.backtest.hourly import HourlyTest
from jobcast.pipeline.backtest.moments import numbered
from jobcast.pipeline.backtest.truth import Truth
from jobcast.pipeline.demo.centre import generate_centre
from jobcast.pipeline.demo.earlier import forecasts_between
from jobcast.pipeline.demo.site import SEED, SITE, write_centre
from jobcast.pipeline.demo.traffic import DAY
from jobcast.pipeline.forecast.site import Site
from jobcast.pipeline.ingest.files import ingest_files
from jobcast.targets import IO_TARGETS

SEEDS = (SEED, 54)
SCORED_DAYS, FORECASTS = 14, 112
YOUNG_LOGS, YOUNG_FORECASTS = 8, 8
HEADINGS = (
    *(
        "History",
        "Seed",
        "Forecasts",
        "Minutes given 80 % or more",
        "Of those, bursts",
        "Inside the 80 % band",
    ),
    *("Right user", "Right user, whole window", "Brier score saved: first hour, 1 to 6 h, 6 to 24 h"),
)


def with_whole_history(site, training):
    return forecasts_between(site, training, site.latest - SCORED_DAYS * DAY, site.latest, FORECASTS)


def with_two_days(site, training):
    """Logs that begin at several moments. Each is forecast while it is 1.5 to 2.5 days old."""
    for begins in np.linspace(site.jobs["submit"].min(), site.latest - 3 * DAY, YOUNG_LOGS):
        young = replace(
            site,
            jobs=site.jobs[~(site.jobs["end"] < begins)].reset_index(drop=True),
            series=site.series[site.series["minute"] >= begins],
            known_series=site.known_series[site.known_series["minute"] >= begins],
        )
        yield from forecasts_between(young, training, begins + 1.5 * DAY, begins + 2.5 * DAY, YOUNG_FORECASTS)


class Culprits:
    """Judges each called burst that came, and in whose minutes over the threshold queued jobs moved most bytes."""

    def __init__(self, centre, site):
        users = centre.jobs.set_index("raw_id")["user"]
        moved = centre.traffic[list(IO_TARGETS)].sum(axis=1)
        self._traffic = centre.traffic.assign(moved=moved, user=centre.traffic["entry"].map(users))
        self._traffic = self._traffic[self._traffic["minute"] < site.latest]
        self._least, self.right = site.settings.burst_probability, []

    def watch(self, forecasts):
        for now, futures, calibration in forecasts:
            threshold = calibration.threshold
            for burst in bursts(
                now.queue, futures, threshold, self._least, calibration.chance, calibration.total
            ):
                self._judge(burst, now.queue, threshold)
            yield now, futures, calibration

    def _judge(self, burst, queue, threshold):
        window = self._traffic[self._traffic["minute"].between(burst.start, burst.end, inclusive="left")]
        over = window[window.groupby("minute")["moved"].transform("sum") > 60 * threshold]
        if over["moved"][over["entry"].isin(queue["raw_id"])].sum() > over["moved"].sum() / 2:
            named = burst.users[0].user if burst.users else None
            self.right.append(
                [named == part.groupby("user")["moved"].sum().idxmax() for part in (over, window)]
            )


def measure(seed):
    centre = generate_centre(seed)
    with tempfile.TemporaryDirectory() as folder:
        home = Home(folder)
        ingest_files(home, SITE, write_centre(home, centre), generated=True)
        site, training = Site.load(home, SITE), home.settings.site(SITE).training
        judge = HourlyTest(numbered(site), Truth.of(site, len(site.jobs)), training.ingest_lag_seconds, 1)
        for history, make in ("Whole", with_whole_history), ("Two days", with_two_days):
            culprits = Culprits(centre, site)
            hourly = judge.scored(culprits.watch(make(site, training)))
            figures = hourly.figures()
            yield {
                "history": history,
                "seed": seed,
                **{name: figures[name] for name in ("forecasts", "minutes", "sure_minutes")},
                "sure_bursts": figures.get("sure_burst_share", 0) * figures["sure_minutes"],
                "inside": figures["coverage"] * figures["minutes"],
                "judged": len(culprits.right),
                "right": sum(in_peaks for in_peaks, _ in culprits.right),
                "right_in_window": sum(in_window for _, in_window in culprits.right),
                **{f"ours_{lead.to_hours}": lead.brier["forecast"] * lead.minutes for lead in hourly.leads},
                **{f"rival_{lead.to_hours}": lead.brier[lead.rival] * lead.minutes for lead in hourly.leads},
            }


def print_row(history, seed, sums):
    def share(part, whole):
        return f"{100 * sums[part] / sums[whole]:.0f} %" if sums[whole] else "none"

    saved = (f"{100 * (1 - sums[f'ours_{hours}'] / sums[f'rival_{hours}']):z.0f} %" for hours in (1, 6, 24))
    cells = (
        *(history, str(seed), f"{sums['forecasts']:.0f}", f"{sums['sure_minutes']:,.0f}"),
        *(share("sure_bursts", "sure_minutes"), share("inside", "minutes")),
        *(f"{sums[name]:.0f} of {sums['judged']:.0f}" for name in ("right", "right_in_window")),
        ", ".join(saved),
    )
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    print(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
    results = []
    for row in chain.from_iterable(measure(int(seed)) for seed in sys.argv[1:] or SEEDS):
        print_row(row["history"], row["seed"], row)
        results.append(row)
    for history, rows in pd.DataFrame(results).groupby("history", sort=False):
        print_row(history, "All", rows.sum(numeric_only=True))
