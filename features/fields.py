"""The submission fields as numbers."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import takewhile
from typing import Self

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Submissions, Texts

JOB_CLASSES = ("besteffort", "interactive", "serial", "parallel")

TEXT_FIELDS = ("user", "account", "queue", "name", "workdir", "qos")
NUMBER_FIELDS = (
    *("nodes", "cpus", "gpus", "requested_seconds", "requested_memory_bytes"),
    *("interactive", "besteffort"),
)


def job_classes(jobs: Submissions | pd.DataFrame) -> Texts:
    """Evalix's job classes. A besteffort or interactive job is that, whatever its size."""
    kinds = [jobs.besteffort == 1, jobs.interactive == 1, jobs.cpus > 1]
    return np.select(kinds, ["besteffort", "interactive", "parallel"], "serial").astype(object)


@dataclass(frozen=True)
class FieldEncoder:
    """Numbers text by its place in sorted order, so that a new name falls beside the most similar known ones."""

    known: dict[str, list[str]]

    @classmethod
    def fit(cls, jobs: Submissions) -> Self:
        return cls({name: sorted(set(getattr(jobs, name))) for name in TEXT_FIELDS})

    def encode(self, jobs: Submissions) -> Floats:
        """An unknown number is -1."""
        texts = [[_place(known, text) for text in getattr(jobs, name)] for name, known in self.known.items()]
        numbers = [getattr(jobs, name) for name in NUMBER_FIELDS]
        return np.nan_to_num(np.array(texts + numbers, dtype=np.float64).T, nan=-1)


def _place(known: list[str], text: str) -> int:
    """Of the two known texts around it, the one that shares the longer beginning."""
    after = min(bisect_left(known, text), len(known) - 1)
    if known[after] == text:
        return after

    def shared(place: int) -> int:
        return len(list(takewhile(bool, map(str.__eq__, known[place], text))))

    return max(after, max(after - 1, 0), key=shared)
