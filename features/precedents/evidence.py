"""The evidence on a job for one target: candidate answers, and what speaks for each."""

from typing import Any, NamedTuple

import numpy as np

from jobcast.features.history import History, Queries
from jobcast.features.precedents import traits
from jobcast.features.precedents.analogies import NEARLY_AS_FIT, analogies
from jobcast.features.precedents.index import BY_USER, Int32s, finished_in, past_of, traits_in
from jobcast.features.precedents.pairs import PAIR_FEATURES, describe, squash
from jobcast.features.precedents.search import POOL, POOLS, PRECEDENTS, find, unpadded
from jobcast.features.precedents.traits import Float32s, traits_of
from jobcast.jobs import Rows
from jobcast.simulation.compiled import compiled, vectorised
from jobcast.targets import RUNTIME, Target

# After the precedents come two candidates for a runtime: the limit, and the age of the oldest running sibling.
LIMIT, OLDEST = PRECEDENTS, PRECEDENTS + 1
CANDIDATES = PRECEDENTS + 2
_VALUE, _IS_LIMIT, _IS_OLDEST, _OF_LIMIT, _AT_LIMIT, _ANALOGY = range(PAIR_FEATURES, PAIR_FEATURES + 6)
_AMONG_POOLS = _ANALOGY + 4
CANDIDATE_FEATURES = _AMONG_POOLS + 6 * POOLS
# A ratio of about 150. Beside an amount of zero, an analogy can suggest millions.
LARGEST_SHIFT = 5.0
_RECENCY = ((1 + np.arange(POOL) / 2) ** -2).astype(np.float32)


class Evidence(NamedTuple):
    """A row a job. `values` are `Target.to_log` of the candidates, or negative where there is none.

    `scaled` is what each becomes by analogy, or else at the same share of this job's time limit.
    """

    situations: Float32s
    features: Float32s
    values: Float32s
    scaled: Float32s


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
        self._analogies, self._fits = analogies(
            self._asked, self._jobs, self.rows, self._pools[:, BY_USER].copy()
        )
        self.own_jobs: Rows = (self._pools[:, BY_USER] >= 0).sum(axis=1)

    def evidence(self, target: Target, part: slice = slice(None)) -> Evidence:
        logs = self._history.cached(("logs", target.name), lambda: _logs(self._history, target))
        rows = self.rows[part]
        values = np.full((len(rows), CANDIDATES), -1, dtype=np.float32)
        features = np.zeros((len(rows), CANDIDATES, CANDIDATE_FEATURES), dtype=np.float32)
        features[:, :PRECEDENTS, :PAIR_FEATURES] = self._pairs[part]
        values[:, :PRECEDENTS] = np.where(rows >= 0, logs[rows], -1)
        scaled = values.copy()
        if target is RUNTIME:
            _heed_limits(
                self._asked.sizes[part], self._jobs.sizes, rows, self._oldest[part], values, scaled, features
            )
        _draw_analogies(logs, self._analogies[part], self._fits[part], values, scaled, features)
        _compare(logs, self._pools[part], values, features)
        features[:, :, _VALUE] = values / 6
        return Evidence(self._situations[part], features, values, scaled)


def _logs(history: History, target: Target) -> Float32s:
    """One more than the rows, so that the padding of -1 reads something even in an empty history."""
    return np.append(target.to_log(np.maximum(history.amounts(target), 0)), -1).astype(np.float32)


def precedents_of(queries: Queries, history: History, target: Target) -> Precedents:
    key = ("precedents", history, id(finished_in(history, target)))
    return queries.cached(key, lambda: Precedents(queries, history, target))


@compiled
def _heed_limits(
    asked: Float32s,
    sizes: Float32s,
    rows: Int32s,
    oldest: Float32s,
    values: Float32s,
    scaled: Float32s,
    features: Float32s,
) -> None:
    """A precedent that timed out would have run on: its scaled value is this job's limit."""
    for job in range(len(rows)):
        limit = asked[job, traits.SECONDS]
        if oldest[job] > 0:
            values[job, OLDEST], scaled[job, OLDEST] = oldest[job], oldest[job] + 0.5
        features[job, LIMIT, _IS_LIMIT] = features[job, OLDEST, _IS_OLDEST] = 1
        if limit == 0:
            continue
        values[job, LIMIT], scaled[job, LIMIT] = limit, max(limit - 0.7, 0)
        for place, row in enumerate(rows[job]):
            if row >= 0 and sizes[row, traits.SECONDS] > 0:
                scaled[job, place] = max(values[job, place] + limit - sizes[row, traits.SECONDS], 0)
                if limit < sizes[row, traits.SECONDS]:
                    values[job, place] = min(values[job, place], limit)
        for place, value in enumerate(values[job]):
            features[job, place, _OF_LIMIT] = (value - limit) / 4
            features[job, place, _AT_LIMIT] = value > limit - 0.02


@compiled
def _draw_analogies(
    logs: Float32s, pairs: Int32s, fits: Float32s, values: Float32s, scaled: Float32s, features: Float32s
) -> None:
    """Shifts a precedent by the median of its best analogies, and says how well they fit and agree."""
    for job in range(len(fits)):
        for place in range(PRECEDENTS):
            best = fits[job, place, 0]
            if best > 0:
                total = count = 0.0
                low, high = np.inf, -np.inf
                for rank in range(fits.shape[2]):
                    if fits[job, place, rank] >= NEARLY_AS_FIT * best:
                        shift = logs[pairs[job, place, rank, 0]] - logs[pairs[job, place, rank, 1]]
                        total, count, low, high = total + shift, count + 1, min(low, shift), max(high, shift)
                shift = total - low - high if count == 3 else total / count
                scaled[job, place] = max(
                    values[job, place] + min(max(shift, -LARGEST_SHIFT), LARGEST_SHIFT), 0
                )
                out = features[job, place, _ANALOGY:]
                out[0], out[1] = best, count / 3
                out[2], out[3] = squash(3 * abs(shift)), squash(3 * (high - low))


@compiled
def _compare(logs: Float32s, pools: Int32s, values: Float32s, features: Float32s) -> None:
    """Says how each candidate lies among the latest amounts of each pool."""
    others = np.empty(POOL, dtype=np.float32)
    for job in range(len(values)):
        for pool in range(POOLS):
            rows, at, recent = unpadded(pools[job, pool]), _AMONG_POOLS + 6 * pool, 0.0
            for back, row in enumerate(rows):
                others[back], recent = logs[row], recent + _RECENCY[back]
            for place in range(CANDIDATES if len(rows) else 0):
                close, near, close_lately, near_lately, below = _kernel_sums(
                    values[job, place], others, len(rows)
                )
                features[job, place, at] = np.sqrt(close / len(rows))
                features[job, place, at + 1] = near / len(rows)
                features[job, place, at + 2] = close_lately / recent
                features[job, place, at + 3] = near_lately / recent
                features[job, place, at + 4] = below / len(rows)
                features[job, place, at + 5] = squash(values[job, place] - others[0])


@vectorised
def _kernel_sums(value: float, others: Float32s, count: int) -> tuple[Any, ...]:
    """Everything stays in single precision, of which the processor takes eight at a time."""
    one = np.float32(1)
    close = near = close_lately = near_lately = below = np.float32(0)
    for back in range(count):
        step = value - others[back]
        narrow, wide = one / (one + np.float32(400) * step * step), one / (one + np.float32(4) * step * step)
        close, near, below = close + narrow, near + wide, below + np.float32(step > 0)
        close_lately, near_lately = (
            close_lately + _RECENCY[back] * narrow,
            near_lately + _RECENCY[back] * wide,
        )
    return close, near, close_lately, near_lately, below
