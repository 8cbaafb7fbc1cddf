"""Finished jobs in groups, so that a group's latest jobs before any moment are counted without a loop."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Mask, Rows
from jobcast.recent import stable_order


class Span(NamedTuple):
    """For each question, the places from `first` up to `stop` in `Series.rows`."""

    first: Rows
    stop: Rows

    def last(self, most: int) -> "Span":
        return Span(np.maximum(self.first, self.stop - most), self.stop)

    @property
    def size(self) -> Rows:
        return self.stop - self.first


class Series:
    """`rows` are given in order of ending. `groups`, `ends` and `marked` have an entry for each job of the history."""

    def __init__(self, rows: Rows, groups: Rows, ends: Floats, marked: Mask) -> None:
        codes, self._groups = pd.factorize(groups[rows], sort=True)
        order = stable_order(codes)
        self.rows, self._ends, self._stride = rows[order], ends[rows], len(rows) + 1
        self._keys = codes[order] * self._stride + order
        self._marks = np.append(0, marked[self.rows].cumsum())

    def before(self, groups: Rows, moments: Floats) -> Span:
        """The jobs of each group that ended before each moment."""
        codes = self._groups.searchsorted(groups)
        is_known = self._groups.searchsorted(groups, side="right") > codes
        ended = np.where(is_known, self._ends.searchsorted(moments), 0)
        keys = codes * self._stride
        return Span(self._keys.searchsorted(keys), self._keys.searchsorted(keys + ended))

    def marked(self, span: Span) -> Rows:
        count: Rows = self._marks[span.stop] - self._marks[span.first]
        return count

    def latest(self, span: Span, most: int) -> Rows:
        """A row of `most` jobs for each question, the latest first, padded with -1."""
        places = span.stop[:, None] - 1 - np.arange(most)
        if not len(self.rows):
            return np.full(places.shape, -1)
        return np.where(places >= span.first[:, None], self.rows[np.maximum(places, 0)], -1)
