"""How often the "wrong unit" warning of docs/data.md is false, and how often it catches a change of unit.

Each trace is fed to the check a day at a time, by the day on which its jobs ended. On some days, evenly spaced,
the check also gets the day's jobs with one column multiplied by a factor.

Usage: python benchmarks/units.py TRACE...
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from jobcast.ingest import read_jobs
from jobcast.validation import past, units

COLUMNS = (
    *("requested_seconds", "requested_memory_bytes", "cpu_seconds"),
    *("mem_avg_bytes", "mem_max_bytes", "read_bytes", "write_bytes"),
)
FACTORS = {"60": (60, 1 / 60), "1,000 or 1,024": (1000, 1 / 1024, 1024, 1 / 1000)}
CHANGED_DAYS = 24


def suspects(day, earlier, names):
    """The measures that get the warning. Great Expectations, which makes this last comparison, takes far longer."""
    names = [name for name in names if min(day[name].count(), earlier[name].count()) >= past.FEWEST_JOBS]
    changes = units.changes(day, earlier, names)
    return [
        name for name, change in changes.items() if (change.sizes > change.limit).mean() > units.MOST_USERS
    ]


def measure(path):
    jobs = read_jobs(path)
    jobs = jobs[jobs["end"] > jobs["start"]].sort_values("end", kind="stable").reset_index(drop=True)
    measures = past.measures_of(jobs)
    names = measures.columns.difference(units.KEY_COLUMNS)
    days = [day for _, day in measures.groupby(jobs["end"] // 86_400)]
    days = [day for day in days if min(len(day), day.index[0]) >= past.FEWEST_JOBS]
    changed = sorted(set(np.linspace(0, len(days) - 1, CHANGED_DAYS).astype(int)))
    false, caught = 0, defaultdict(list)
    for n, day in enumerate(days):
        earlier = measures[: day.index[0]][-past.SAMPLE_JOBS :]
        false += bool(suspects(day, earlier, names))
        known = [name for name in COLUMNS if day[name].count() >= past.FEWEST_JOBS]
        for name in known if n in changed else ():
            for label, factors in FACTORS.items():
                wrong = day.assign(**{name: day[name] * factors[changed.index(n) % len(factors)]})
                caught[label].append(bool(suspects(wrong, earlier, [name])))
    shares = [f"{sum(caught[label])} of {len(caught[label])}" for label in FACTORS]
    return [path.name.partition(".")[0], f"{false} of {len(days):,}", *shares]


if __name__ == "__main__":
    print(
        "| Trace | Days with a false warning |", " | ".join(f"Caught: by {label}" for label in FACTORS), "|"
    )
    for name in sys.argv[1:]:
        print("|", " | ".join(measure(Path(name))), "|", flush=True)
