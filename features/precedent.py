"""The evidence on a job for one target: candidate answers, and what speaks for each."""

from typing import NamedTuple

import numpy as np
from numba import njit

from jobcast.features import similar_traits as traits
from jobcast.features.history import History, Queries
from jobcast.features.precedent_pairs import PAIR_FEATURES, describe
from jobcast.features.similar import POOL, PRECEDENTS, find
from jobcast.features.similar_index import Places, finished_in, past_of, traits_in
from jobcast.features.similar_traits import Singles, traits_of
from jobcast.targets import RUNTIME, Target

# After the precedents come two candidates for a runtime: the limit, and the age of the oldest running sibling.
LIMIT, OLDEST = PRECEDENTS, PRECEDENTS + 1
CANDIDATES = PRECEDENTS + 2
CANDIDATE_FEATURES = PAIR_FEATURES + 17
_RECENCY = ((1 + np.arange(POOL) / 2) ** -2).astype(np.float32)


class Evidence(NamedTuple):
    """A row a job. `values` are `Target.to_log` of the candidates, or negative where there is none.

    `scaled` is what each would have been at the same share of this job's time limit.
    """

    situations: Singles
    features: Singles
    values: Singles
    scaled: Singles


class Precedents:
    """What the history holds on some queries. Targets that are known for the same jobs share one."""

    def __init__(self, queries: Queries, history: History, target: Target) -> None:
        self._history, self._jobs = history, traits_in(history)
        self._asked = queries.cached("traits", lambda: traits_of(queries.jobs))
        known = (
            self._asked,
            np.array(queries.as_of, np.float64),
            self._jobs,
            past_of(history),
            finished_in(history, target),
        )
        self.rows, ranks, self._pools = find(*known)
        self._situations, self._pairs, self._oldest = describe(*known, self.rows, ranks)
        self.own = (self.rows >= 0) & (self._pairs[:, :, traits.USER] > 0)

    def evidence(self, target: Target, part: slice = slice(None)) -> Evidence:
        logs = self._history.cached(
            ("logs", target.name),
            lambda: target.to_log(np.maximum(self._history.amounts(target), 0)).astype(np.float32),
        )
        rows = self.rows[part]
        values = np.full((len(rows), CANDIDATES), -1, dtype=np.float32)
        features = np.zeros((len(rows), CANDIDATES, CANDIDATE_FEATURES), dtype=np.float32)
        features[:, :PRECEDENTS, :PAIR_FEATURES] = self._pairs[part]
        _look_up(logs, rows, values)
        scaled = values.copy()
        if target is RUNTIME:
            _heed_limits(
                self._asked.sizes[part], self._jobs.sizes, rows, self._oldest[part], values, scaled, features
            )
        _compare(logs, self._pools[part], values, features)
        return Evidence(self._situations[part], features, values, scaled)


def precedents_of(queries: Queries, history: History, target: Target) -> Precedents:
    key = ("precedents", history, id(finished_in(history, target)))
    return queries.cached(key, lambda: Precedents(queries, history, target))


@njit(cache=True, nogil=True)
def _look_up(logs: Singles, rows: Places, values: Singles) -> None:
    for job in range(len(rows)):
        for place, row in enumerate(rows[job]):
            values[job, place] = logs[row] if row >= 0 else -1


@njit(cache=True, nogil=True)
def _heed_limits(
    asked: Singles,
    sizes: Singles,
    rows: Places,
    oldest: Singles,
    values: Singles,
    scaled: Singles,
    features: Singles,
) -> None:
    for job in range(len(rows)):
        limit = asked[job, traits.SECONDS]
        if oldest[job, 0] > 0:
            values[job, OLDEST], scaled[job, OLDEST] = oldest[job, 0], oldest[job, 0] + 0.5
        features[job, LIMIT, -1] = features[job, OLDEST, -2] = 1
        if limit == 0:
            continue
        values[job, LIMIT], scaled[job, LIMIT] = limit, max(limit - 0.7, 0)
        for place, row in enumerate(rows[job]):
            if row >= 0 and sizes[row, traits.SECONDS] > 0:
                scaled[job, place] = max(values[job, place] + limit - sizes[row, traits.SECONDS], 0)
                if limit < sizes[row, traits.SECONDS]:
                    values[job, place] = min(values[job, place], limit)
        for place, value in enumerate(values[job]):
            features[job, place, -3], features[job, place, -4] = (value - limit) / 4, value > limit - 0.02


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _compare(logs: Singles, pools: Places, values: Singles, features: Singles) -> None:
    """Says how each candidate lies among the latest amounts of the job's siblings, and of its user."""
    one, sums = np.float32(1), np.empty((5, CANDIDATES), dtype=np.float32)
    for job in range(len(values)):
        own = values[job]
        features[job, :, PAIR_FEATURES] = own / 6
        for pool in range(2):
            sums[:] = 0
            count, recent = 0, np.float32(0)
            while count < POOL and pools[job, pool, count] >= 0:
                other, recency = logs[pools[job, pool, count]], _RECENCY[count]
                for place in range(len(own)):
                    square = (own[place] - other) * (own[place] - other)
                    close, near = one / (one + np.float32(400) * square), one / (one + np.float32(4) * square)
                    sums[0, place] += close
                    sums[1, place] += near
                    sums[2, place] += recency * close
                    sums[3, place] += recency * near
                    sums[4, place] += np.float32(other < own[place])
                count, recent = count + 1, recent + recency
            at = PAIR_FEATURES + 1 + 6 * pool
            for place in range(CANDIDATES if count else 0):
                step = own[place] - logs[pools[job, pool, 0]]
                features[job, place, at] = np.sqrt(sums[0, place] / count)
                features[job, place, at + 1] = sums[1, place] / count
                features[job, place, at + 2] = sums[2, place] / recent
                features[job, place, at + 3] = sums[3, place] / recent
                features[job, place, at + 4] = sums[4, place] / count
                features[job, place, at + 5] = step / (1 + abs(step))
