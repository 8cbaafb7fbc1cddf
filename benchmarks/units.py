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
from jobcast.validation import past
from jobcast.validation.report import IngestReport

COLUMNS = (
    *("requested_seconds", "requested_memory_bytes", "cpu_seconds"),
    *("mem_avg_bytes", "mem_max_bytes", "read_bytes", "write_bytes"),
)
FACTORS = {"60": (60, 1 / 60), "1,000 or 1,024": (1000, 1 / 1024, 1024, 1 / 1000)}
CHANGED_DAYS = 24


def checked(jobs, reports, earlier):
    sample, report = past.Sample(), IngestReport("day", "trace")
    sample.add(jobs)
    past.compare(sample, reports[-past.PAST_INGESTS :], lambda: earlier[-past.SAMPLE_JOBS :], report)
    return report


def suspects(report):
    return [warning.split()[0] for warning in report.warnings if "wrong unit" in warning]


def measure(path):
    jobs = read_jobs(path)
    jobs = jobs[jobs["end"] > jobs["start"]].sort_values("end", kind="stable").reset_index(drop=True)
    days = [day for _, day in jobs.groupby(jobs["end"] // 86_400)]
    judged = [n for n, day in enumerate(days) if min(len(day), day.index[0]) >= past.FEWEST_JOBS]
    changed = sorted({judged[n] for n in np.linspace(0, len(judged) - 1, CHANGED_DAYS).astype(int)})
    reports, false, caught = [], 0, defaultdict(list)
    for n, day in enumerate(days):
        earlier = jobs[: day.index[0]]
        known = [name for name in COLUMNS if (day[name] > 0).sum() >= past.FEWEST_JOBS]
        for name in known if n in changed else ():
            for label, factors in FACTORS.items():
                wrong = day.assign(**{name: day[name] * factors[changed.index(n) % len(factors)]})
                caught[label].append(name in suspects(checked(wrong, reports, earlier)))
        reports.append(checked(day, reports, earlier))
        false += bool(suspects(reports[-1]))
    shares = [f"{sum(caught[label])} of {len(caught[label])}" for label in FACTORS]
    return [path.name.partition(".")[0], f"{false} of {len(judged):,}", *shares]


if __name__ == "__main__":
    print(
        "| Trace | Days with a false warning |", " | ".join(f"Caught: by {label}" for label in FACTORS), "|"
    )
    for name in sys.argv[1:]:
        print("|", " | ".join(measure(Path(name))), "|", flush=True)
