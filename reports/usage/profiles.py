"""Evalix's view of a tally: each user's profile, and the classes of use in each job class."""

import numpy as np
import pandas as pd

from jobcast.jobs import Mask, Rows
from jobcast.reports.usage.rows import facet_groups
from jobcast.reports.usage.tally import CLASS_TARGETS, Tally
from jobcast.targets import CLASSES

# A mean class that rounds to 3 or 4 is intensive; a user who never passes class 2 uses little.
INTENSIVE_MEAN_CLASS = 2.5
LOW_CLASS = 2
_WITH_UNKNOWN = len(CLASSES) + 1


class ClassCounts:
    """How many of the jobs that started fell in each class of each target."""

    def __init__(self, tally: Tally, owners: pd.DataFrame) -> None:
        classes, size = tally.classes, len(owners) * _WITH_UNKNOWN
        places = classes["owner"].to_numpy().astype(np.int64) * _WITH_UNKNOWN
        self._owners = owners
        self._counts = {
            target.name: np.bincount(places + classes[target.name].to_numpy(), classes["jobs"], size)
            .astype(np.int64)
            .reshape(-1, _WITH_UNKNOWN)
            for target in CLASS_TARGETS
        }

    def by_job_class(self) -> dict[str, dict[str, list[int]]]:
        """By target and by job class, the jobs in the `CLASSES`. What was never measured is left out."""
        groups, names = facet_groups(self._owners, "job_class")
        found = {}
        for target, counts in self._counts.items():
            summed = zip(names, _summed(counts, groups, len(names))[:, 1:].tolist(), strict=True)
            if measured := {str(name): own for name, own in summed if any(own)}:
                found[target] = measured
        return found

    def profiles(self) -> dict[str | None, str]:
        """For each user who started a job. Interactive jobs do not shape a profile."""
        groups, names = facet_groups(self._owners, "user")
        batch = (self._owners["job_class"] != "interactive").to_numpy()
        counts = {
            target: _summed(own[batch], groups[batch], len(names)) for target, own in self._counts.items()
        }
        # Peak memory stands in only where the mean is unknown. Reading or writing much is each enough.
        has_mean = counts["mem_avg_class"][:, 1:].any(axis=1, keepdims=True)
        resources = {
            "CPU": [counts["cpu_class"]],
            "memory": [np.where(has_mean, counts["mem_avg_class"], counts["mem_max_class"])],
            "IO": [counts["read_class"], counts["write_class"]],
        }
        every = sum(
            (own for parts in resources.values() for own in parts), np.zeros_like(counts["cpu_class"])
        )
        intensive = {
            name: np.any([_is_intensive(own) for own in parts], axis=0) for name, parts in resources.items()
        }
        started = _summed(self._counts["cpu_class"], groups, len(names)).any(axis=1)
        return {
            names[user]: _profile(
                every[user].tolist(), [name for name, own in intensive.items() if own[user]]
            )
            for user in np.flatnonzero(started)
        }


def _summed(counts: Rows, groups: Rows, size: int) -> Rows:
    return np.column_stack([np.bincount(groups, own, size) for own in counts.T]).astype(np.int64)


def _is_intensive(counts: Rows) -> Mask:
    measured = counts[:, 1:].sum(axis=1)
    return np.asarray((measured > 0) & (counts[:, 1:] @ CLASSES >= INTENSIVE_MEAN_CLASS * measured))


def _profile(counts: list[int], intensive: list[str]) -> str:
    if not any(counts):
        return "interactive only"
    if not any(counts[1:]):
        return "not measured"
    if intensive:
        return f"{', '.join(intensive[:-1])} and {intensive[-1]} intensive".removeprefix(" and ")
    return "medium or mixed" if any(counts[LOW_CLASS + 1 :]) else "low usage"
