"""Which waiting jobs to hold against a burst, and what that would gain. Nothing here holds a job.

The gain is a counterfactual: the same futures and the same calibration, without the held jobs' bytes. Other jobs
keep their starts. A sweep is therefore held whole, since its later jobs would take the place of those that were held.
"""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from jobcast.forecast import Hold
from jobcast.forecasting.causes import Queue
from jobcast.forecasting.futures import Futures
from jobcast.jobs import Floats, Rows

# From bytes a second by future and minute, to each minute's chance of a burst.
Chance = Callable[[Floats], Floats]

MOST_SWEEPS, MOST_IDS, SMALLEST_SHARE = 5, 500, 0.02
# A hold is worth a person's time if it takes this part off the chance, or off the minutes over the threshold.
LEAST_GAIN = 0.25
# No more is held once this part of what holding can gain has been gained.
ENOUGH = 0.8

_TASK = re.compile(r"([0-9]{1,10})_(0|[1-9][0-9]{0,9})")
# Slurm takes any other text for a job's name, and would hold all jobs of that name.
_SLURM_ID = re.compile(r"[0-9]{1,10}(_[0-9]{1,10}|_\[[0-9]{1,10}-[0-9]{1,10}\]|\+[0-9]{1,3})?")


@dataclass(frozen=True)
class Outlook:
    """The futures, and what makes bursts of them: the threshold, the calibration and the least chance to report."""

    futures: Futures
    threshold: float
    chance: Chance
    least_probability: float

    def chance_within(self, total: Floats, first: int, stop: int) -> float:
        """Of passing the threshold in some minute from `first` to before `stop`.

        Each future counts with its highest minute. The site's past traffic counts as for one minute only.
        """
        highest = total.copy()
        highest[:, first:stop] = total[:, first:stop].max(axis=1, keepdims=True)
        return round(float(self.chance(highest)[first:stop].max()), 4)


def best_hold(queue: Queue, outlook: Outlook, shares: Floats, first: int, stop: int) -> Hold | None:
    """For the burst in the minutes from `first` to before `stop`. None if no small hold would help."""
    futures = outlook.futures
    total = futures.read + futures.write

    def chance_and_minutes(bandwidth: Floats) -> Floats:
        minutes = outlook.chance(bandwidth)[first:stop].sum()
        return np.array([outlook.chance_within(bandwidth, first, stop), minutes])

    before = chance_and_minutes(total)
    tried = [
        (rows, chance_and_minutes(np.maximum(total - futures.bandwidth_of(rows), 0)))
        for rows in _growing_holds(queue, futures, shares)
    ]
    gains = [(1 - after / before).max() for _, after in tried]
    if max(gains, default=0) < LEAST_GAIN:
        return None
    enough = max(ENOUGH * max(gains), LEAST_GAIN)
    rows, (chance, minutes) = next(each for each, gain in zip(tried, gains, strict=True) if gain >= enough)
    ids = in_ranges(queue.jobs.job_id[rows].tolist())
    alone = (futures.bandwidth_of(rows) > outlook.threshold).mean(axis=0)
    return Hold(
        job_ids=ids,
        jobs=len(rows),
        users=[user for user in dict.fromkeys(queue.jobs.user[rows]) if user],
        until=futures.minutes.first + 60 * stop,
        probability=chance,
        expected_minutes=round(minutes, 1),
        recurs=alone.max() >= outlook.least_probability,
        command=slurm_command("hold", ids),
        release_command=slurm_command("release", ids),
    )


def in_ranges(job_ids: Sequence[str]) -> list[str]:
    """Each run of an array's tasks becomes one id, such as `7_[1-20]`, as Slurm writes it."""
    matches = [_TASK.fullmatch(job_id) for job_id in job_ids]
    tasks = sorted({(match[1], int(match[2])) for match in matches if match})
    ranges = []
    for (array, _), run in groupby(enumerate(tasks), key=lambda task: (task[1][0], task[1][1] - task[0])):
        low, *higher = (index for _, (_, index) in run)
        ranges.append(f"{array}_[{low}-{higher[-1]}]" if higher else f"{array}_{low}")
    return ranges + [job_id for job_id, match in zip(job_ids, matches, strict=True) if not match]


def slurm_command(verb: str, job_ids: Sequence[str]) -> str | None:
    """None unless every id has a form that Slurm gives to jobs, so that no text from a log reaches a shell."""
    if not all(_SLURM_ID.fullmatch(job_id) for job_id in job_ids):
        return None
    return shlex.join(["scontrol", verb, ",".join(job_ids)])


def _growing_holds(queue: Queue, futures: Futures, shares: Floats) -> Iterator[Rows]:
    """The waiting jobs of the heaviest sweep, then of the two heaviest, and so on.

    A job with no start is left out: its owner may have held it, and the release would undo that.
    """
    can_hold = ~queue.running & np.isfinite(futures.starts).any(axis=0)
    totals = np.bincount(queue.sweeps, np.where(can_hold, shares, 0))
    held = np.empty(0, dtype=np.int64)
    for sweep in np.argsort(-totals, kind="stable")[:MOST_SWEEPS]:
        more = np.append(held, np.flatnonzero(can_hold & (queue.sweeps == sweep)))
        if totals[sweep] >= SMALLEST_SHARE and len(in_ranges(queue.jobs.job_id[more].tolist())) <= MOST_IDS:
            held = more
            yield held
