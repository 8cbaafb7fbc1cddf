"""Pairs of a runtime and an amount that a job may have, from the jobs that the search for its precedents met.

The network gives an amount alone. How it goes with the runtime differs from code to code (a checkpoint every hour,
or one input read at the start), and only finished jobs show that. The network has learned from jobs at their
submission, when none of their own batch has finished, while a forecast asks later. So its weights are one feature
of a logit model, which each fit moves from `PRIOR` as far as the site's own jobs support.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from jobcast.features.history import History, Queries
from jobcast.features.precedents import traits
from jobcast.features.precedents.evidence import Precedents
from jobcast.features.precedents.index import Int32s, traits_in
from jobcast.features.precedents.traits import Float32s
from jobcast.jobs import Floats, Mask
from jobcast.outcomes import OUTCOMES, nearness, stretched

PRIOR = {
    "log_network_weight": 0.3,
    "log_hours_between_submissions": -1.1,
    "log_hours_since_end": -0.3,
    "other_cpus": -3.0,
    "log_cpus_ratio": -3.0,
    "other_limit": -1.5,
    "log_limit_ratio": -1.5,
    "other_user": -5.0,
    "other_stem": -2.0,
    "other_name": -0.5,
    "other_script": -1.0,
}
# The outcomes are all of jobs that have run. This much is left to the quantiles, which allow for new ones.
UNSEEN_SHARE = 0.15
# The weight of the prior, in jobs.
PRIOR_JOBS = 100
# Amounts whose logarithms differ by less than about this count as the same.
_TOLERANCE = 0.3


class Candidates(NamedTuple):
    """For each job, `rows` of the history, of which the `valid` ones are distinct, and the features of `PRIOR`."""

    rows: Int32s
    valid: Mask
    features: Float32s

    @classmethod
    def of(cls, queries: Queries, history: History, found: Precedents, weights: Floats) -> Self:
        """`weights` are the network's, of `found.rows`."""
        rows = np.hstack([found.rows, found.pools.reshape(len(queries), -1)])
        order = np.argsort(rows, axis=1, kind="stable")
        distinct = np.diff(np.take_along_axis(rows, order, axis=1), axis=1, prepend=-1) != 0
        first = np.argsort(~distinct, axis=1, kind="stable")[:, : max(distinct.sum(axis=1).max(), OUTCOMES)]
        valid, order = np.take_along_axis(distinct, first, axis=1), np.take_along_axis(order, first, axis=1)
        weights = np.pad(weights, ((0, 0), (0, rows.shape[1] - weights.shape[1])))
        rows, weights = (np.take_along_axis(part, order, axis=1) for part in (rows, weights))
        asked, jobs = found.asked, traits_in(history)
        cpus, limit = (
            np.abs(asked.sizes[:, size, None] - jobs.sizes[rows, size])
            for size in (traits.CPUS, traits.SECONDS)
        )
        labels = traits.USER, traits.STEM, traits.NAME, traits.SCRIPT
        features = (
            np.log(weights + 1e-3),
            np.log(np.abs(asked.submit[:, None] - jobs.submit[rows]) / 3600 + 0.1),
            np.log(np.fmax(queries.as_of[:, None] - history.end[rows], 0) / 3600 + 0.5),
            *(cpus > 0, cpus, limit > 0, limit),
            *(asked.labels[:, label, None] != jobs.labels[rows, label] for label in labels),
        )
        return cls(rows, valid, np.stack(features, axis=-1, dtype=np.float32))

    def logits(self, coefficients: Floats) -> Floats:
        return np.where(self.valid, (self.features * coefficients).sum(axis=-1), -1e4)

    def outcomes(self, coefficients: Floats, runtimes: Floats, amounts: Floats) -> Floats:
        """As in `Prediction.outcomes`. `runtimes` and `amounts` are by row of the history."""
        logits = self.logits(coefficients)
        best = np.argsort(-logits, axis=1, kind="stable")[:, :OUTCOMES]
        own = np.arange(len(best))[:, None], best
        rows, valid, logits = self.rows[own], self.valid[own], logits[own]
        parts = (1 - UNSEEN_SHARE) * softmax(logits, axis=1), runtimes[rows], amounts[rows]
        return np.where(valid[:, :, None], np.stack(parts, axis=-1), 0)


def fitted(
    found: Candidates, own_runtimes: Floats, own_amounts: Floats, runtimes: Floats, amounts: Floats
) -> Floats:
    """The coefficients under which these jobs' own amounts are likeliest, given their runtimes."""
    known = found.valid.any(axis=1)
    found, own_runtimes = Candidates._make(part[known] for part in found), own_runtimes[known, None]
    runtimes, amounts = (np.where(found.valid, part[found.rows], 1) for part in (runtimes, amounts))
    errors = np.log1p(stretched(amounts, runtimes, own_runtimes)) - np.log1p(own_amounts[known, None])
    fits = 1 / (1 + (errors / _TOLERANCE) ** 2) + 1e-3
    offsets = np.where(found.valid, np.log(nearness(runtimes, own_runtimes)), -1e4).astype(np.float32)
    prior, features = np.array(list(PRIOR.values())), found.features.reshape(-1, len(PRIOR))

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        logits = (features @ coefficients.astype(np.float32)).reshape(offsets.shape) + offsets
        # The floor keeps the weights clear of denormal numbers, which are slow.
        weights = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True, initial=-np.inf), -40))
        weights /= weights.sum(axis=1, keepdims=True)
        likelihoods, away = (weights * fits).sum(axis=1, keepdims=True), coefficients - prior
        slopes = (weights * (1 - fits / likelihoods)).astype(np.float32).ravel() @ features
        return PRIOR_JOBS * away @ away - np.log(likelihoods).sum(), slopes + 2 * PRIOR_JOBS * away

    best: Floats = minimize(loss, prior, jac=True, method="L-BFGS-B", options={"maxiter": 15}).x
    return best
