"""Finds the finished jobs most similar to a job, and lets a learned model say how far to trust each."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from jobcast.features.history import Examples, History, Queries
from jobcast.features.precedents.evidence import CANDIDATES, LIMIT, Precedents, precedents_of
from jobcast.features.precedents.index import past_of
from jobcast.features.precedents.search import PRECEDENTS
from jobcast.features.precedents.traits import Float32s
from jobcast.jobs import Floats, Rows
from jobcast.models.contract import ENOUGH_OWN_JOBS, Model, RefitSchedule
from jobcast.models.precedent.mixture import summarise
from jobcast.models.precedent.network import ANCHORS, PER_CANDIDATE, mixture, softmax
from jobcast.models.precedent.outcomes import PRIOR, Candidates, fitted
from jobcast.models.sampling import blocks_of, calibrated_levels, thinned
from jobcast.prediction import LEVELS, Prediction
from jobcast.scores import LONGEST_GRACE_SECONDS
from jobcast.targets import IO_TARGETS, RUNTIME

WEIGHTS_FILE = "network.npz"
REASONS = 5
# Few enough that the network's arrays stay in the processor's cache.
CHUNK_JOBS = 16
CALIBRATION_SHARE = 0.1
OUTCOME_EXAMPLES = 1_000


class Precedent(Model):
    """A fit keeps only what it learned, and no jobs. Precedents come from the history of each call."""

    name = "precedent"
    refit_schedule = RefitSchedule(every=100, window=200_000, growth=0.1)
    defaults: ClassVar[Mapping[str, Any]] = {
        "examples": 20_000,
        "steps": 500,
        "epochs": 6,
        "boldness": 3.0,
        "blur": 0.7,
    }
    reads_elapsed = True
    searches_history = True
    _weights: dict[str, Float32s]
    _levels: Floats
    _grace_seconds: float
    _coefficients: Floats = np.array(list(PRIOR.values()))

    def _fit(self, examples: Examples, history: History) -> None:
        from jobcast.models.precedent.training import train

        random = np.random.default_rng(self.seed)
        examples, blocks = _of_finished_blocks(examples, history)
        kept, shares = thinned(blocks, max(self.options["examples"], 1), random)
        examples = examples.take(kept)
        days = blocks_of(86_400, examples.queries.jobs)
        held = random.random(len(days))[days] < CALIBRATION_SHARE
        if self.target.is_class or held.mean() > 3 * CALIBRATION_SHARE:
            held[:] = False
        taught = examples.take(~held)
        evidence = Precedents(taught.queries, history, self.target).evidence(self.target)
        self._weights = train(self.target, evidence, taught.amounts, shares[~held], self.options, self.seed)
        self._levels = self._calibrated(examples.take(held), shares[held], history) if held.any() else LEVELS
        self._grace_seconds = _grace_seconds(examples) if self.target is RUNTIME else 0.0
        if self.target.name in IO_TARGETS:
            self._coefficients = self._fit_outcomes(examples.end.max(), history, random)

    def _fit_outcomes(self, until: float, history: History, random: np.random.Generator) -> Floats:
        """On some of the latest jobs to end by `until`, each asked about as it started."""
        rows, ends = history.finished(self.target)
        rows = rows[: np.searchsorted(ends, until, side="right")][-self.options["examples"] :]
        rows = np.sort(random.permutation(rows)[:OUTCOME_EXAMPLES])
        queries = Queries(history.jobs.take(rows), history.start[rows], np.zeros(len(rows)))
        runtimes, amounts = history.runtimes(), history.amounts(self.target)
        return fitted(self._candidates(queries, history), runtimes[rows], amounts[rows], runtimes, amounts)

    def _outcomes(self, prediction: Prediction, queries: Queries, history: History) -> Floats:
        firsts = range(0, len(queries), OUTCOME_EXAMPLES)
        # Whole, the queries still have the search that was made for the prediction.
        parts = (
            [queries] if len(firsts) == 1 else (queries.take(slice(n, n + OUTCOME_EXAMPLES)) for n in firsts)
        )
        known = self._coefficients, history.runtimes(), history.amounts(self.target)
        return np.concatenate([self._candidates(part, history).outcomes(*known) for part in parts])

    def _candidates(self, queries: Queries, history: History) -> Candidates:
        weights = _by_precedent(self._mixtures(queries, history)[0].astype(np.float64))
        return Candidates.of(queries, history, precedents_of(queries, history, self.target), weights)

    def _calibrated(self, held: Examples, shares: Floats, history: History) -> Floats:
        """The levels of the mixture that each of `LEVELS` of unseen jobs really stayed at or under."""
        logs = self.target.to_log(held.amounts)[:, None].copy()
        needed = summarise(*self._mixtures(held.queries, history), np.zeros(len(held)), LEVELS, logs)[2][:, 0]
        return calibrated_levels(needed, shares)

    def _mixtures(self, queries: Queries, history: History) -> tuple[Float32s, Float32s]:
        """Each job's components: their shares and centres."""
        precedents = precedents_of(queries, history, self.target)
        chunks = (slice(first, first + CHUNK_JOBS) for first in range(0, len(queries), CHUNK_JOBS))
        parts = [mixture(np, self._weights, precedents.evidence(self.target, chunk)) for chunk in chunks]
        logits, centres = (np.concatenate(part) for part in zip(*parts, strict=True))
        return softmax(np, logits), centres

    def _predict(self, queries: Queries, history: History) -> Prediction:
        return self._answer(queries, history, *self._mixtures(queries, history))

    def _explain(self, queries: Queries, history: History) -> Prediction:
        shares, centres = self._mixtures(queries, history)
        prediction = self._answer(queries, history, shares, centres)
        floors = self.target.to_log(self._elapsed(queries))[:, None]
        possible = np.where((centres >= floors) | (floors == 0), shares.astype(np.float64), 0) + 1e-30
        rows = precedents_of(queries, history, self.target).rows.astype(np.int64)
        weights = (rows >= 0) * _by_precedent(possible) / possible.sum(axis=1, keepdims=True)
        first = np.arange(len(rows))[:, None], np.argsort(-weights, axis=1, kind="stable")[:, :REASONS]
        return replace(prediction, precedents=rows[first], weights=weights[first])

    def _answer(self, queries: Queries, history: History, shares: Float32s, centres: Float32s) -> Prediction:
        target, elapsed = self.target, self._elapsed(queries)
        edges = np.tile(target.to_log(np.array(target.edges)), (len(queries), 1))
        points, logs, below = summarise(shares, centres, target.to_log(elapsed), self._levels, edges)
        little = precedents_of(queries, history, target).own_jobs < ENOUGH_OWN_JOBS
        if target.is_class:
            probabilities = np.diff(below, axis=1, prepend=0.0, append=1.0).clip(0)
            return Prediction(probabilities.argmax(axis=1) + 1.0, None, probabilities, little_evidence=little)
        amounts = target.from_log(np.column_stack([points, logs]))
        if target is RUNTIME:
            amounts = amounts.clip(elapsed[:, None], self._ceilings(queries, centres)[:, None])
        return Prediction(amounts[:, 0], amounts[:, 1:], little_evidence=little)

    def _elapsed(self, queries: Queries) -> Floats:
        return np.asarray(queries.elapsed_seconds, np.float64) * (self.target is RUNTIME)

    def _ceilings(self, queries: Queries, centres: Float32s) -> Floats:
        """A job ends by its limit, unless it or a precedent shows that the limit is not enforced."""
        limit, longest = queries.jobs.requested_seconds, centres[:, :PRECEDENTS].max(axis=1)
        overran = np.where(longest > centres[:, LIMIT], RUNTIME.from_log(longest.astype(np.float64)), 0)
        ceilings = np.maximum(limit + self._grace_seconds, overran)
        return np.where((limit > 0) & (queries.elapsed_seconds <= ceilings), ceilings, np.inf)

    def _save(self, folder: Path) -> dict[str, Any]:
        np.savez(folder / WEIGHTS_FILE, allow_pickle=False, **self._weights)
        state = {"levels": self._levels.tolist(), "grace_seconds": self._grace_seconds}
        return state | {"outcomes": dict(zip(PRIOR, self._coefficients.tolist(), strict=True))}

    def _load(self, folder: Path, state: dict[str, Any]) -> None:
        with np.load(folder / WEIGHTS_FILE) as saved:
            self._weights = dict(saved)
        self._levels, self._grace_seconds = np.array(state["levels"]), state["grace_seconds"]
        self._coefficients = np.array([state.get("outcomes", PRIOR)[name] for name in PRIOR])


def _by_precedent(shares: Floats) -> Floats:
    """Adds up the shares of each precedent's components."""
    sums: Floats = shares[:, :-ANCHORS].reshape(len(shares), PER_CANDIDATE, CANDIDATES).sum(axis=1)
    return sums[:, :PRECEDENTS]


def _of_finished_blocks(examples: Examples, history: History) -> tuple[Examples, Rows]:
    """The examples to learn from, and their blocks. Of a block under way only the short jobs have ended, so it
    is left out, unless that leaves too few.
    """
    moment = examples.end.max()
    present = history.jobs.take((history.jobs.submit < moment) & (past_of(history).left > moment))
    blocks, under_way = np.split(blocks_of(3_600, examples.queries.jobs, present), [len(examples)])
    over = ~np.isin(blocks, under_way)
    return (examples.take(over), blocks[over]) if over.mean() > 0.5 else (examples, blocks)


def _grace_seconds(examples: Examples) -> float:
    """How long after its limit the site's scheduler may take to stop a job."""
    overruns = examples.amounts - examples.queries.jobs.requested_seconds
    overruns = overruns[(overruns > 0) & (overruns <= LONGEST_GRACE_SECONDS)]
    return float(np.quantile(overruns, 0.95)) if len(overruns) else 0.0
