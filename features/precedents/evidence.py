"""The evidence on a job for one target: candidate answers, and what speaks for each."""

from typing import Any, NamedTuple

import numpy as np

from jobcast.features.history import History, Queries, derived_by_row
from jobcast.features.precedents import traits
from jobcast.features.precedents.analogies import NEARLY_AS_FIT, analogies
from jobcast.features.precedents.columns import CANDIDATE, Records, as_matrix
from jobcast.features.precedents.index import BY_USER, Int32s, finished_in, past_of, traits_in
from jobcast.features.precedents.pairs import describe, squash
from jobcast.features.precedents.search import POOL, POOLS, PRECEDENTS, find, unpadded
from jobcast.features.precedents.traits import Float32s, traits_of
from jobcast.jobs import Rows
from jobcast.simulation.compiled import compiled, vectorised
from jobcast.targets import RUNTIME, Target

# After the precedents come two candidates for a runtime: the limit, and the age of the oldest running sibling.
LIMIT, OLDEST = PRECEDENTS, PRECEDENTS + 1
CANDIDATES = PRECEDENTS + 2
# A ratio of about 150. Beside an amount of zero, an analogy can suggest millions.
LARGEST_SHIFT = 5.0
_RECENCY = ((1 + np.arange(POOL) / 2) ** -2).astype(np.float32)
# What the rows of -1, with which precedents are padded, read in an empty history.
_PADDING_ONLY = np.full(1, -1, dtype=np.float32)


class Evidence(NamedTuple):
    """A row a job. `values` are `Target.to_log` of the candidates, or negative where there is none.

    `columns.py` names the columns of `situations` and `features`. `scaled` is what each value becomes by
    analogy, or else at the same share of this job's time limit.
    """

    situations: Float32s
    features: Float32s
    values: Float32s
    scaled: Float32s


class Precedents:
    """What the history holds on some queries. Targets that are known for the same jobs share one."""

    def __init__(self, queries: Queries, history: History, target: Target) -> None:
        self._history, self._jobs = history, traits_in(history)
        self.asked = queries.cached("traits", lambda: traits_of(queries.jobs))
        known = (
            self.asked,
            np.array(queries.as_of, np.float64),
            self._jobs,
            past_of(history),
            finished_in(history, target),
        )
        self.rows, ranks, self.pools = find(*known)
        self._situations, self._pairs, self._oldest = describe(*known, self.rows, ranks)
        self._analogies, self._fits = analogies(
            self.asked, self._jobs, self.rows, self.pools[:, BY_USER].copy()
        )
        self.own_jobs: Rows = (self.pools[:, BY_USER] >= 0).sum(axis=1)

    def evidence(self, target: Target, part: slice = slice(None)) -> Evidence:
        logs = _logs(self._history, target) if len(self._history) else _PADDING_ONLY
        rows = self.rows[part]
        values = np.full((len(rows), CANDIDATES), -1, dtype=np.float32)
        features = np.zeros((len(rows), CANDIDATES), dtype=CANDIDATE)
        as_matrix(features["pair"])[:, :PRECEDENTS] = as_matrix(self._pairs[part])
        values[:, :PRECEDENTS] = np.where(rows >= 0, logs[rows], -1)
        scaled = values.copy()
        if target is RUNTIME:
            _apply_limits(
                self.asked.sizes[part], self._jobs.sizes, rows, self._oldest[part], values, scaled, features
            )
        _apply_analogies(logs, self._analogies[part], self._fits[part], values, scaled, features)
        _compare_with_pools(logs, self.pools[part], values, features)
        features["log_value"] = values / 6
        return Evidence(as_matrix(self._situations[part]), as_matrix(features), values, scaled)


@derived_by_row
def _logs(history: History, target: Target) -> Float32s:
    return target.to_log(np.maximum(history.amounts(target), 0)).astype(np.float32)


def precedents_of(queries: Queries, history: History, target: Target) -> Precedents:
    key = ("precedents", history, id(finished_in(history, target)))
    return queries.cached(key, lambda: Precedents(queries, history, target))


@compiled
def _apply_limits(
    asked: Float32s,
    sizes: Float32s,
    rows: Int32s,
    oldest: Float32s,
    values: Float32s,
    scaled: Float32s,
    features: Records,
) -> None:
    """A precedent that timed out would have run on: its scaled value is this job's limit."""
    for job in range(len(rows)):
        limit = asked[job, traits.SECONDS]
        if oldest[job] > 0:
            values[job, OLDEST], scaled[job, OLDEST] = oldest[job], oldest[job] + 0.5
        features[job, LIMIT].is_limit = features[job, OLDEST].is_oldest_age = 1
        if limit == 0:
            continue
        values[job, LIMIT], scaled[job, LIMIT] = limit, max(limit - 0.7, 0)
        for place, row in enumerate(rows[job]):
            if row >= 0 and sizes[row, traits.SECONDS] > 0:
                scaled[job, place] = max(values[job, place] + limit - sizes[row, traits.SECONDS], 0)
                if limit < sizes[row, traits.SECONDS]:
                    values[job, place] = min(values[job, place], limit)
        for place, value in enumerate(values[job]):
            features[job, place].log_share_of_limit = (value - limit) / 4
            features[job, place].reaches_limit = value > limit - 0.02


@compiled
def _apply_analogies(
    logs: Float32s, pairs: Int32s, fits: Float32s, values: Float32s, scaled: Float32s, features: Records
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
                out = features[job, place].analogy
                out.fit, out.count = best, count / 3
                out.shift, out.spread = squash(3 * abs(shift)), squash(3 * (high - low))


@compiled
def _compare_with_pools(logs: Float32s, pools: Int32s, values: Float32s, features: Records) -> None:
    """Says how each candidate lies among the latest amounts of each pool."""
    others = np.empty(POOL, dtype=np.float32)
    for job in range(len(values)):
        for pool in range(POOLS):
            rows, recent = unpadded(pools[job, pool]), 0.0
            for back, row in enumerate(rows):
                others[back], recent = logs[row], recent + _RECENCY[back]
            for place in range(CANDIDATES if len(rows) else 0):
                close, near, close_lately, near_lately, below = _kernel_sums(
                    values[job, place], others, len(rows)
                )
                out = features[job, place].pool[pool]
                out.close = np.sqrt(close / len(rows))
                out.near = near / len(rows)
                out.close_lately = close_lately / recent
                out.near_lately = near_lately / recent
                out.share_below = below / len(rows)
                out.change_from_latest = squash(values[job, place] - others[0])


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
