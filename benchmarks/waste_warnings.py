"""The tables of docs/warnings.md: how often each warning is right, and what it adds to a prediction.

Usage: python benchmarks/waste_warnings.py TRACES_FOLDER [records] [chances] [definitions] [service] [speed]
"""

import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
from papers import heading, row
from precedent import bounded

from jobcast.features.history import History
from jobcast.ingest import read_jobs
from jobcast.models.replay import scored_rows
from jobcast.models.waste.kinds import TIMEOUT
from jobcast.models.waste.record import Score, replay, track_records
from jobcast.pipeline.demo.site import demo_centre
from jobcast.recent import SITE_SHARE
from jobcast.serving.waste import waste_warnings
from jobcast.settings import SiteSettings
from jobcast.targets import RUNTIME

MAIN = ("hpc2n", "lonestar6", "kth")
LOGS = (*MAIN, "graham", "ricc", "gaia")
GENERATED, GENERATED_JOBS = "generated", 20_000
CHANCES = (0.5, 0.6, 0.65, 0.7, 0.8)
SETTINGS = SiteSettings()
STRETCH_JOBS = 2_000


@cache
def history_of(folder, name):
    if name == GENERATED:
        return History(demo_centre(GENERATED_JOBS).jobs)
    return History(read_jobs(next(path for path in folder.glob(f"{name}.*"))))


def cell(score):
    return "no warnings" if not score.warned else f"{100 * score.precision:.1f} ({100 * score.recall:.1f})"


def timeouts(history, lag_seconds=0):
    return replay(TIMEOUT, history, scored_rows(history, RUNTIME), lag_seconds)


def records(folder):
    columns = (
        "Waste",
        "Log",
        "Jobs with it",
        "Warnings",
        "jobcast",
        "Last job",
        "Last job like it",
        "Not judged",
    )
    heading("Right, % (caught, %)", *columns)
    found = {name: track_records(history_of(folder, name), SETTINGS.warnings) for name in (*LOGS, GENERATED)}
    for of_a_kind in zip(*found.values(), strict=True):
        for name, own in zip(found, of_a_kind, strict=True):
            if own.wasted:
                scores = map(cell, (own.warning, own.last_job, own.last_similar_job))
                counts = f"{own.wasted:,} of {own.jobs:,}", f"{own.warning.warned:,}"
                row(own.label, name, *counts, *scores, f"{own.unjudged:,}")


def chances(folder):
    heading("Time-outs: right, % (caught, %)", "`least_chance`", *MAIN)
    done = [timeouts(history_of(folder, name)) for name in MAIN]
    for least in CHANCES:
        row(least, *(cell(Score.of(own.chance >= least, own.wasted)) for own in done))


def definitions(folder):
    """The warnings stay the same. Only what counts as a time-out changes."""
    rules = {
        "90 % of its limit": lambda limit: 0.9 * limit,
        "95 % of its limit": lambda limit: 0.95 * limit,
        "Its limit less a minute": lambda limit: limit - 60,
        "Its whole limit": lambda limit: limit,
    }
    heading("Time-outs: right, % (caught, %)", "The job ran for at least", *MAIN)
    done = {name: timeouts(history_of(folder, name)) for name in MAIN}
    for label, least in rules.items():
        cells = []
        for name, own in done.items():
            history = history_of(folder, name)
            reached = (history.runtimes() >= least(history.jobs.requested_seconds))[own.rows]
            cells.append(cell(Score.of(own.chance >= SETTINGS.warnings.least_chance, reached)))
        row(label, *cells)


def service(folder):
    """With the bounded history that the service holds, and logs that are one ingest behind."""
    heading("Time-outs as served: right, % (caught, %)", *MAIN)
    cells = []
    for name in MAIN:
        history = history_of(folder, name)
        whole, chance = timeouts(history), []
        for rows in np.array_split(whole.rows, len(whole.rows) // STRETCH_JOBS):
            held = bounded(History(history.table[: rows[-1] + 1]), rows, SETTINGS.history_jobs, SITE_SHARE)
            places = len(held) - 1 - (rows[-1] - rows)
            chance.append(replay(TIMEOUT, held, places, SETTINGS.schedule.ingest_seconds).chance)
        cells.append(cell(Score.of(np.concatenate(chance) >= SETTINGS.warnings.least_chance, whole.wasted)))
    row(*cells)


def speed(_):
    """On generated jobs, which have all four kinds of waste."""
    jobs = demo_centre(SETTINGS.history_jobs).jobs
    history, added = History(jobs[:-100]), History(jobs[-100:])
    everything = np.full(len(history), True)

    def milliseconds(work, times):
        began = time.process_time()
        for number in range(times):
            work(number)
        return 1_000 * (time.process_time() - began) / times

    def ask(number):
        waste_warnings(history.queries(np.array([len(history) - 1 - number])), history, SETTINGS.warnings)

    without = milliseconds(lambda _: history.updated(everything, added), 5)
    ask(0)
    print(f"\nCPU time for one job: {milliseconds(ask, 1_000):.2f} ms")
    update = milliseconds(lambda _: history.updated(everything, added), 5) - without
    print(f"CPU time added to a pick-up of 100 jobs, with {len(history):,} held: {update:.0f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (records, chances, definitions, service, speed)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
