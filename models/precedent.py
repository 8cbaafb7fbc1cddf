"""Finds the finished jobs most like a job, and lets a learned model say how far to trust each."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from jobcast.features.history import Examples, History, Queries
from jobcast.features.precedent import CANDIDATES, LIMIT, Precedents, precedents_of
from jobcast.features.similar import PRECEDENTS
from jobcast.features.similar_traits import Singles
from jobcast.jobs import Floats, Mask, Rows
from jobcast.models.contract import Model, Rhythm
from jobcast.models.precedent_mixture import summarise
from jobcast.models.precedent_network import ANCHORS, PER_CANDIDATE, mixture, softmax
from jobcast.prediction import LEVELS, Prediction
from jobcast.targets import RUNTIME

WEIGHTS_FILE = "network.npz"
REASONS = 5
ENOUGH_OWN_JOBS = 3
# Few enough that the network's arrays stay in the processor's cache.
CHUNK_JOBS = 32
CALIBRATION_SHARE = 0.1
# Calibration starts from this many imagined jobs that the mixture fits perfectly.
CALIBRATION_PRIOR_JOBS = 100


class Precedent(Model):
    name = "precedent"
    rhythm = Rhythm(every=250, window=200_000, growth=0.1)
    defaults: ClassVar[Mapping[str, Any]] = {"examples": 20_000, "steps": 900, "epochs": 6, "boldness": 3.0}
    reads_elapsed = True
    _weights: dict[str, Singles]
    _levels: Floats

    def _fit(self, examples: Examples, history: History) -> None:
        from jobcast.models.precedent_training import train

        random = np.random.default_rng(self.seed)
        sweeps = _sweeps(examples)
        kept, shares = _thinned(sweeps, max(self.options["examples"], 1), random)
        examples, sweeps = examples.take(kept), sweeps[kept]
        held = random.random(sweeps.max() + 1)[sweeps] < CALIBRATION_SHARE
        held &= held.mean() < 3 * CALIBRATION_SHARE and not self.target.is_class
        taught = examples.take(~held)
        evidence = Precedents(taught.queries, history, self.target).evidence(self.target)
        self._weights = train(self.target, evidence, taught.amounts, shares[~held], self.options, self.seed)
        self._levels = LEVELS
        if held.any():
            self._calibrate(examples.take(held), shares[held], history)

    def _calibrate(self, held: Examples, shares: Floats, history: History) -> None:
        """Finds the level of the mixture that each of `LEVELS` of unseen jobs really stayed at or under."""
        logs = self.target.to_log(held.amounts)
        weights, centres, _ = self._mixtures(held.queries, history)
        needed = summarise(weights, centres, np.zeros(len(held)), LEVELS, logs[:, None].copy())[2][:, 0]
        imagined = np.linspace(0, 1, 10 * CALIBRATION_PRIOR_JOBS)
        counts = np.concatenate([shares / shares.mean(), np.full(len(imagined), 0.1)])
        self._levels = np.quantile(
            np.concatenate([needed, imagined]), LEVELS, weights=counts, method="inverted_cdf"
        )

    def _mixtures(self, queries: Queries, history: History) -> tuple[Singles, Singles, Precedents]:
        precedents = precedents_of(queries, history, self.target)
        parts = [
            mixture(np, self._weights, precedents.evidence(self.target, part))
            for part in _chunks(len(queries))
        ]
        logits, centres = (np.concatenate(part) for part in zip(*parts, strict=True))
        return softmax(np, logits), centres, precedents

    def _predict(self, queries: Queries, history: History) -> Prediction:
        return self._answer(queries, *self._mixtures(queries, history))

    def _explain(self, queries: Queries, history: History) -> Prediction:
        shares, centres, precedents = self._mixtures(queries, history)
        prediction = self._answer(queries, shares, centres, precedents)
        if self.target is RUNTIME:
            shares = shares * (centres >= self.target.to_log(queries.elapsed_seconds)[:, None]) + 1e-30
        weights = _by_precedent(shares).astype(np.float64) / shares.sum(axis=1, keepdims=True)
        weights[precedents.rows < 0] = 0
        order = np.argsort(-weights, axis=1, kind="stable")[:, :REASONS]
        rows = np.take_along_axis(precedents.rows, order, axis=1).astype(np.int64)
        return replace(prediction, precedents=rows, weights=np.take_along_axis(weights, order, axis=1))

    def _answer(
        self, queries: Queries, shares: Singles, centres: Singles, precedents: Precedents
    ) -> Prediction:
        target, jobs = self.target, len(queries)
        elapsed = queries.elapsed_seconds if target is RUNTIME else np.zeros(jobs)
        edges = np.tile(target.to_log(np.array(target.edges)), (jobs, 1))
        points, logs, below = summarise(shares, centres, target.to_log(elapsed), self._levels, edges)
        little: Mask = precedents.own.sum(axis=1) < ENOUGH_OWN_JOBS
        if target.is_class:
            probabilities = np.diff(below, axis=1, prepend=0.0, append=1.0).clip(0)
            return Prediction(probabilities.argmax(axis=1) + 1.0, None, probabilities, little_evidence=little)
        amounts = target.from_log(np.column_stack([points, logs]))
        if target is RUNTIME:
            limit = queries.jobs.requested_seconds
            overrun = np.where(
                centres[:, :LIMIT].max(axis=1) > centres[:, LIMIT],
                target.from_log(centres[:, :LIMIT].max(axis=1).astype(np.float64)),
                limit,
            )
            ceiling = np.where((limit > 0) & (elapsed < overrun), overrun, np.inf)
            amounts = np.clip(amounts, elapsed[:, None], ceiling[:, None])
        return Prediction(amounts[:, 0], amounts[:, 1:], little_evidence=little)

    def _save(self, folder: Path) -> dict[str, Any]:
        np.savez(folder / WEIGHTS_FILE, allow_pickle=False, **self._weights)
        return {"levels": self._levels.tolist()}

    def _load(self, folder: Path, state: dict[str, Any]) -> None:
        with np.load(folder / WEIGHTS_FILE) as saved:
            self._weights = dict(saved)
        self._levels = np.array(state["levels"])


def _chunks(jobs: int) -> Iterator[slice]:
    return (slice(first, first + CHUNK_JOBS) for first in range(0, jobs, CHUNK_JOBS))


def _by_precedent(shares: Singles) -> Singles:
    summed: Singles = shares[:, :-ANCHORS].reshape(len(shares), PER_CANDIDATE, CANDIDATES).sum(axis=1)
    return summed[:, :PRECEDENTS]


def _sweeps(examples: Examples) -> Rows:
    """Numbers the groups of jobs that one user submitted in one hour with one request."""
    jobs = examples.queries.jobs
    keys = pd.DataFrame(
        {"user": jobs.user, "cpus": jobs.cpus, "limit": jobs.requested_seconds, "hour": jobs.submit // 3600}
    )
    return keys.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy(dtype=np.int64)


def _thinned(sweeps: Rows, count: int, random: np.random.Generator) -> tuple[Rows, Floats]:
    """About `count` examples and their shares. A sweep of n jobs counts as the root of n: they teach much the same."""
    shares = np.bincount(sweeps)[sweeps] ** -0.5
    priorities = shares / random.random(len(shares))
    if len(shares) <= count:
        return np.arange(len(shares)), shares
    threshold = np.sort(priorities)[-count - 1]
    kept = np.flatnonzero(priorities > threshold)
    return kept, np.maximum(shares[kept], threshold)
