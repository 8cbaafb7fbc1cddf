"""When generated jobs move their bytes, and what else uses the file system.

Traffic is a table with a row for each `entry` of Lustre's job_stats and each `minute` in which it was active.
`until` is when it was last active in that minute. `read_bytes` and `write_bytes` are what it moved then.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Rows, column_array
from jobcast.targets import IO_TARGETS, MIB

DAY = 86_400
STAGING_SHARE_OF_RUN = 0.15
PHASE_MINUTES = 20
PHASE_SIGMA = 0.3
MINUTE_SIGMA = 0.2
# A checkpoint comes after a number of steps, so its period differs from job to job, and drifts.
JOB_SPEED_SIGMA = 0.25
PHASE_SPEED_SIGMA = 0.04


@dataclass(frozen=True)
class Pattern:
    """`staged` of the reads come early in the run, and `checkpointed` of the writes come in checkpoints."""

    staged: float = 0
    checkpointed: float = 0
    checkpoint_every_seconds: float = 3600
    checkpoint_seconds: float = 60


def job_traffic(
    jobs: pd.DataFrame, rng: np.random.Generator, patterns: Sequence[Pattern] | None = None
) -> pd.DataFrame:
    """Each job's minutes add up to exactly its bytes. The jobs have ended, and have whole numbers of bytes."""
    start, end = column_array(jobs, "start"), column_array(jobs, "end")
    first = start // 60
    counts = (np.ceil(end / 60) - first).astype(np.int64)
    rows = np.repeat(np.arange(len(jobs)), counts)
    nth = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    minute = 60 * (first[rows] + nth)
    until = np.minimum(minute + 60, end[rows])
    opens, closes = np.maximum(minute - start[rows], 0), until - start[rows]

    shapes = np.array([astuple(each) for each in patterns or [Pattern()] * len(jobs)])
    staged, checkpointed, every, lasting = shapes.reshape(-1, len(fields(Pattern)))[rows].T
    staging = STAGING_SHARE_OF_RUN * (end - start)[rows]
    phases = np.cumsum(nth % PHASE_MINUTES == 0)
    level = rng.lognormal(0, PHASE_SIGMA, len(rows) + 1)[phases] * rng.lognormal(0, MINUTE_SIGMA, len(rows))
    steady = _shares(level * (closes - opens), rows)

    def in_checkpoints(done: Floats) -> Floats:
        seconds: Floats = done // every * lasting + np.maximum(done % every - (every - lasting), 0)
        return seconds

    reading = _shares(level * (np.minimum(closes, staging) - np.minimum(opens, staging)), rows)
    speed = rng.lognormal(0, JOB_SPEED_SIGMA, len(jobs))[rows]
    steps = (closes - opens) * speed * rng.lognormal(0, PHASE_SPEED_SIGMA, len(rows) + 1)[phases]
    done = pd.Series(steps).groupby(rows).cumsum().to_numpy()
    writing = _shares((in_checkpoints(done) - in_checkpoints(done - steps)).round(6), rows)
    weights = (1 - staged) * steady + staged * reading, (1 - checkpointed) * steady + checkpointed * writing
    moved = {
        name: _whole_bytes(_shares(weight, rows), column_array(jobs, name), rows)
        for name, weight in zip(IO_TARGETS, weights, strict=True)
    }
    return pd.DataFrame({"entry": jobs["raw_id"].to_numpy()[rows], "minute": minute, "until": until, **moved})


def other_traffic(since: float, until: float, rng: np.random.Generator) -> pd.DataFrame:
    """A backup each night, and users' copies on the login nodes in working hours. Neither is a job."""
    transfers = []
    for day in np.arange(since // DAY * DAY, until, DAY).tolist():
        begins = day + 3600
        transfers.append(("dsmc.0", begins, begins + rng.lognormal(8.4, 0.35), 300 * MIB, 0.0))
        for begins in day + rng.uniform(8 * 3600, 19 * 3600, rng.poisson(5 if is_weekday(day) else 1)):
            rate, lasting = rng.lognormal(np.log(100 * MIB), 0.8), rng.lognormal(6.7, 0.9)
            rates = (rate, 0.0) if rng.random() < 0.5 else (0.0, rate)
            transfers.append((f"rsync.{rng.integers(2001, 2025)}", begins, begins + lasting, *rates))
    table = pd.DataFrame(transfers, columns=["raw_id", "start", "end", *IO_TARGETS]).round()
    for name in IO_TARGETS:
        table[name] *= table["end"] - table["start"]
    traffic = job_traffic(table, rng)
    return traffic[traffic["minute"] >= since]


def is_weekday(moment: float) -> bool:
    # The epoch began on a Thursday.
    return (moment // DAY + 3) % 7 < 5


def total_series(traffic: pd.DataFrame, since: float, until: float) -> pd.DataFrame:
    """The whole file system's bytes a second, in each minute."""
    minutes = pd.Index(np.arange(since // 60 * 60, until, 60.0), name="minute")
    total = traffic.groupby("minute")[list(IO_TARGETS)].sum().reindex(minutes, fill_value=0) / 60
    return total.add_suffix("_per_second").reset_index()


def _shares(weights: Floats, rows: Rows) -> Floats:
    totals = np.bincount(rows, weights)[rows]
    shares: Floats = weights / np.where(totals > 0, totals, 1)
    return shares


def _whole_bytes(shares: Floats, totals: Floats, rows: Rows) -> Floats:
    so_far = np.round(pd.Series(shares).groupby(rows).cumsum().round(12).to_numpy() * totals[rows])
    return np.where(np.diff(rows, prepend=-1) > 0, so_far, np.diff(so_far, prepend=0))
