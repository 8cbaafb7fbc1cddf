"""Learns how the site's real waits follow from the state of the queue, and from simulations of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from jobcast.features.history import Examples, History, Queries
from jobcast.features.queue_state.inputs import queue_figures
from jobcast.jobs import Floats, Rows
from jobcast.models.contract import Model, RefitSchedule
from jobcast.models.precedent.network import softmax
from jobcast.models.queue_state.examples import Questions, questions_of
from jobcast.models.queue_state.mixture import summarise
from jobcast.models.queue_state.network import Evidence, evidence_of, mixtures
from jobcast.models.sampling import calibrated_levels
from jobcast.prediction import LEVELS, Prediction

WEIGHTS_FILE = "networks.npz"
CHUNK_JOBS = 256
# Waits well under the scale are all alike to the model. It is smaller at a site whose waits are short.
SCALE_SECONDS = (5.0, 200.0)
# The history is cut into this many periods for each network, and each period is kept from one of them.
PERIODS = 4
# Calibration keeps apart jobs that have waited for under and over so many times the scale.
STAGE_EDGES = (1, 100)
# On the logarithmic scale, a wait up to this is a start at once.
AT_ONCE = 0.1
# In use, short waits stay under their upper quantiles more often than in calibration, and long waits less often,
# since the queue changes while they last. The upper tail's share is raised to a power that rises between these waits.
TAIL_SCALES, TAIL_POWERS = (20, 150), (0.88, 1.2)
# No answer is longer than this, unless the site has seen a job wait a third as long.
LONGEST_SECONDS = 30 * 86_400.0


class QueueState(Model):
    """A fit keeps only the networks and their calibration. The queue comes from the history of each call."""

    name = "queue_state"
    refit_schedule = RefitSchedule(every=200, window=50_000, growth=0.15)
    defaults: ClassVar[Mapping[str, Any]] = {
        "examples": 12_000,
        "steps": 400,
        "networks": 3,
        "input_noise": 0.65,
    }
    reads_elapsed = True
    searches_history = True
    _weights: dict[str, Any]
    _levels: Floats
    _scale_seconds: float
    _longest_seconds: float

    def _fit(self, examples: Examples, history: History) -> None:
        from jobcast.models.queue_state.training import train

        random, networks = np.random.default_rng(self.seed), max(self.options["networks"], 2)
        asked = questions_of(examples, history, max(self.options["examples"], 1), random)
        self._scale_seconds = float(np.clip(asked.left_seconds.mean() / 4, *SCALE_SECONDS))
        self._longest_seconds = float(asked.left_seconds.max())
        evidence = self._evidence(asked.queries, history)
        mean = np.average(evidence.inputs, axis=0, weights=asked.shares)
        deviation = np.sqrt(np.average((evidence.inputs - mean) ** 2, axis=0, weights=asked.shares))
        # An input that never varied is ignored, since nothing can be learned of it.
        gain = np.where(deviation > 1e-3, 1 / (deviation + 0.1), 0)
        self._weights = {"mean": mean.astype(np.float32), "gain": gain.astype(np.float32)}
        evidence = evidence._replace(inputs=self._standardised(evidence.inputs))
        logs, unseen_by = self._to_log(asked.left_seconds), _unseen_by(asked, networks)
        shares = asked.shares * np.maximum(unseen_by != np.arange(networks)[:, None], 1e-9)
        self._weights |= train(evidence, logs, asked.is_censored, shares, self.options, random)
        self._levels = self._calibrated(asked, evidence, unseen_by, random)

    def _calibrated(
        self, asked: Questions, evidence: Evidence, unseen_by: Rows, random: np.random.Generator
    ) -> Floats:
        """A row of levels for each stage of a wait, from the networks that did not learn from each question."""
        logs, parts = self._to_log(asked.left_seconds), mixtures(np, self._weights, *evidence)
        logits, centres, widths = (part[unseen_by, np.arange(len(logs))] for part in parts)
        steps = (np.maximum(logs, AT_ONCE)[:, None] - centres) / widths
        level = (softmax(np, logits) * expit(steps)).sum(axis=1)
        # A start at once ties with all others, and a censored wait may be any longer one.
        low = np.where((logs <= AT_ONCE) & ~asked.is_censored, 0, level)
        needed = low + random.random(len(logs)) * (np.where(asked.is_censored, 1, level) - low)
        stages = self._stages(asked.queries.elapsed_seconds)
        by_stage = (stages == stage for stage in range(len(STAGE_EDGES) + 1))
        return np.array(
            [calibrated_levels(needed[own], asked.shares[own]) if own.any() else LEVELS for own in by_stage]
        )

    def _stages(self, waited: Floats) -> Rows:
        return np.searchsorted(STAGE_EDGES, waited / self._scale_seconds).astype(np.int64)

    def _predict(self, queries: Queries, history: History) -> Prediction:
        evidence, waited, parts = self._evidence(queries, history), queries.elapsed_seconds, []
        top = float(self._to_log(np.array(max(3 * self._longest_seconds, LONGEST_SECONDS))))
        slack = self.target.slack / self._scale_seconds
        for first in range(0, len(queries), CHUNK_JOBS):
            chunk = slice(first, first + CHUNK_JOBS)
            mixture = self._mixture(evidence.inputs[chunk], evidence.centres[chunk], waited[chunk])
            levels = _with_tails(self._levels[self._stages(waited[chunk])], *mixture[:2])
            parts.append(np.column_stack(summarise(*mixture, top, levels, slack)))
        waits = waited[:, None] + self._scale_seconds * np.expm1(np.concatenate(parts))
        return Prediction(waits[:, 0], waits[:, 1:])

    def _mixture(self, inputs: Any, centres: Any, waited: Floats) -> tuple[Floats, Floats, Floats]:
        """The shares, centres and widths of all the networks' components, and of one more.

        That one takes over once a job has waited longer than any that was learned from. It puts the job at a
        random point of its wait, so the median of what is left is as long again.
        """
        # Every product is taken job by job, so that rounding does not depend on the rest of the batch.
        inputs, centres = self._standardised(inputs[:, None, None]), centres[:, None, None]
        logits, centres, widths = mixtures(np, self._weights, inputs, centres)
        unforeseen = 1 - 1 / (1 + (waited / (self._longest_seconds + self._scale_seconds)) ** 2)
        shares = softmax(np, logits).reshape(len(waited), -1) * (1 - unforeseen[:, None]) / logits.shape[1]
        return (
            np.column_stack([shares, unforeseen]),
            np.column_stack([centres.reshape(shares.shape), self._to_log(waited)]),
            np.column_stack([widths.reshape(shares.shape), np.ones(len(waited))]),
        )

    def _evidence(self, queries: Queries, history: History) -> Evidence:
        waited, top = queries.elapsed_seconds, float(self._to_log(np.array(self._longest_seconds)))
        figures = queue_figures(queries, history)
        return evidence_of(figures, queries.jobs.submit + waited, waited, self._scale_seconds, top)

    def _standardised(self, inputs: Any) -> Any:
        return ((inputs - self._weights["mean"]) * self._weights["gain"]).clip(-5, 5)

    def _to_log(self, seconds: Floats) -> Floats:
        return np.log1p(seconds / self._scale_seconds)

    def _save(self, folder: Path) -> dict[str, Any]:
        np.savez(folder / WEIGHTS_FILE, allow_pickle=False, **self._weights)
        return {
            "levels": self._levels.tolist(),
            "scale_seconds": self._scale_seconds,
            "longest_seconds": self._longest_seconds,
        }

    def _load(self, folder: Path, state: dict[str, Any]) -> None:
        with np.load(folder / WEIGHTS_FILE) as saved:
            self._weights = dict(saved)
        self._levels = np.array(state["levels"])
        self._scale_seconds, self._longest_seconds = state["scale_seconds"], state["longest_seconds"]


def _with_tails(levels: Floats, shares: Floats, centres: Floats) -> Floats:
    """Each job's upper levels, raised if its wait should be long and lowered if it should be short."""
    powers = np.interp((shares * centres).sum(axis=1), np.log1p(TAIL_SCALES), TAIL_POWERS)
    return np.where(levels > 0.5, 1 - (2 - 2 * levels) ** powers[:, None] / 2, levels)


def _unseen_by(asked: Questions, networks: int) -> Rows:
    """The network that does not learn from each question, and is calibrated on it."""
    eligible = asked.queries.jobs.submit
    periods = np.searchsorted(np.sort(eligible), eligible) * PERIODS * networks // len(eligible)
    return (periods % networks).astype(np.int64)
