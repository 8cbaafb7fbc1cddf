"""The submission fields as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from jobcast.jobs import Floats, Submissions, Texts

JOB_CLASSES = ("besteffort", "interactive", "serial", "parallel")

TEXT_FIELDS = ("user", "account", "queue", "name", "workdir", "qos")
NUMBER_FIELDS = (
    *("nodes", "cpus", "gpus", "requested_seconds", "requested_memory_bytes"),
    *("interactive", "besteffort"),
)


def job_classes(jobs: Submissions) -> Texts:
    """Evalix's job classes. A besteffort or interactive job is that, whatever its size."""
    kinds = [jobs.besteffort == 1, jobs.interactive == 1, jobs.cpus > 1]
    return np.select(kinds, ["besteffort", "interactive", "parallel"], "serial").astype(object)


@dataclass(frozen=True)
class FieldEncoder:
    """Numbers text in sorted order, so that like names are neighbours. Unknown or unseen is -1."""

    codes: dict[str, dict[str, int]]

    @classmethod
    def fit(cls, jobs: Submissions) -> Self:
        return cls({name: numbered(sorted(set(getattr(jobs, name)))) for name in TEXT_FIELDS})

    def encode(self, jobs: Submissions) -> Floats:
        texts = [[codes.get(text, -1) for text in getattr(jobs, name)] for name, codes in self.codes.items()]
        numbers = [getattr(jobs, name) for name in NUMBER_FIELDS]
        return np.nan_to_num(np.array(texts + numbers, dtype=np.float64).T, nan=-1)


def numbered(values: Sequence[str]) -> dict[str, int]:
    return {value: number for number, value in enumerate(values)}
