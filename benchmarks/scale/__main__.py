"""What routine work costs on generated live sites of growing size: CPU seconds and peak memory of whole processes.

python -m benchmarks.scale FOLDER [--jobs 200000 2000000] [--only PART]

The sites are kept in the folder and used again, within two days. Allow 1.3 GB for each million jobs.
"""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np

from benchmarks.scale.homes import REFRESH_SECONDS, changes, cost, prepared, serving
from benchmarks.scale.site import SITE, store
from benchmarks.scale.slurm import next_poll
from benchmarks.service import print_singles, print_stalls, singles_during
from jobcast.home import Home
from jobcast.ingest.writing import write_jobs

RUNS = 3


def routine(home):
    """The median of `RUNS` of each."""
    found = {}

    def note(name, *figures):
        found.setdefault(name, []).append(figures)

    with serving(home) as service:
        note("the service: start, with no cache", service.cpu_seconds(), service.peak_megabytes())
        for _ in range(RUNS):
            write_jobs(changes(home), path := home.path / "changes.csv")
            note("ingest of 100 jobs", *cost(home, "ingest", path, "--site", SITE))
        for run in range(1 + RUNS):
            next_poll(home)
            figures = cost(home, "slurm", "poll", "--site", SITE)
            if run:
                note("poll with 100 changed jobs", *figures)
        for _ in range(RUNS):
            before = service.cpu_seconds()
            note("forecast", *cost(home, "forecast", "--site", SITE))
            note("the service: answering a forecast", service.cpu_seconds() - before, np.nan)
        for _ in range(RUNS):
            note("status", *cost(home, "status"))
        note("the service: peak, after all of these", np.nan, service.peak_megabytes())
    return {name: np.median(runs, axis=0) for name, runs in found.items()}


def pickup(home):
    """Each figure includes one prediction, and the rounds of looking that found nothing."""
    with serving(home) as service:
        seconds, spans = np.transpose(
            [service.spent_on(lambda: store(home, changes(home))) for _ in range(9)]
        )
        idle = service.spent_on(lambda: time.sleep(np.median(spans) - REFRESH_SECONDS - 0.5))[0]
    figures = {"median of 9": np.median(seconds), "the most": seconds.max(), "as long with no new jobs": idle}
    return {
        f"the service: picking up 100 jobs, {name}": np.array([own, np.nan]) for name, own in figures.items()
    }


def latency(home):
    """Single predictions, 20 a second, beside other work."""

    def pick_ups():
        for _ in range(10):
            store(home, changes(home))
            time.sleep(REFRESH_SECONDS)

    with serving(home) as service:
        url = f"http://127.0.0.1:{service.port}"
        works = {"nothing": lambda: time.sleep(10), "ten ingests and pick-ups": pick_ups}
        for name, work in (works | {"a forecast": lambda: cost(home, "forecast", "--site", SITE)}).items():
            print_singles(name, singles_during(url, SITE, work))
        print_stalls(url, SITE)
        print(f"The service's peak: {service.peak_megabytes():,.0f} MB")


def training(home):
    """With the default settings, in a home of its own that reads the site's store."""
    shutil.rmtree(path := home.path.with_name("training"), ignore_errors=True)
    path.mkdir()
    (path / "jobcast.toml").write_text(f'database_url = "{home.database_url}"\n')
    return {"training, all targets": cost(Home(path), "train", "--site", SITE)}


def print_table(results):
    def cell(seconds, megabytes, formats=("{:,.2f} s", "{:,.0f} MB")):
        return ", ".join(
            form.format(x) for form, x in zip(formats, (seconds, megabytes), strict=True) if x == x
        )

    first, *others = results.values()
    print("| |", " | ".join(f"{count:,} jobs" for count in results), "|")
    for name, figures in first.items():
        grown = [
            f"{cell(*other[name])} ({cell(*other[name] / figures, ('{:.2f}', '{:.2f}'))})" for other in others
        ]
        print("|", " | ".join([name, cell(*figures), *grown]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, nargs="+", default=[200_000, 2_000_000])
    parser.add_argument("--only", choices=["routine", "pickup", "latency", "training"])
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    homes = {count: prepared(arguments.folder.absolute(), count) for count in arguments.jobs}
    if arguments.only in (None, "latency"):
        latency(homes[max(homes)])
    for part in (routine, pickup, training):
        if arguments.only in (None, part.__name__):
            print_table({count: part(home) for count, home in homes.items()})


if __name__ == "__main__":
    main()
