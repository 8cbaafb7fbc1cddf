"""Fits the precedent network. Only a fit imports this, and with it torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from jobcast.features.precedents.columns import CANDIDATE_FEATURES
from jobcast.features.precedents.evidence import Evidence
from jobcast.features.precedents.traits import Float32s
from jobcast.jobs import Floats, Rows
from jobcast.models.descent import WARM_UP_STEPS, descend
from jobcast.models.precedent.network import ANCHORS, BIASED, LAYERS, WIDTH_OF, WIDTHS, mixture
from jobcast.targets import Target

BATCH = 64
LEARNING_RATE = 6e-3
# The direct layer starts from these, so that a site with few jobs begins by trusting the most similar.
INITIAL_WEIGHTS = {
    "pair.script.shortfall": -5.0,
    "pair.name.shortfall": -1.0,
    "pair.rank_in.nearest": 1.5,
    "pair.rank_in.sibling": 0.5,
    "pair.rank_in.twin": 1.0,
}
_WIDTHS = torch.from_numpy(WIDTHS[WIDTH_OF])

Scale = tuple[Float32s, Float32s]


def train(
    target: Target, evidence: Evidence, amounts: Floats, shares: Floats, options: Mapping[str, Any], seed: int
) -> dict[str, Float32s]:
    """The network's weights. Examples are drawn by their `shares`. Overwrites `evidence`."""
    random, logs = np.random.default_rng(seed), target.to_log(amounts)
    of_features = _standardise(evidence.features, evidence.features[::7][evidence.values[::7] >= 0])
    of_situations = _standardise(evidence.situations, evidence.situations)
    learned = _first_weights(of_features, random)
    weights = learned | {"anchors": torch.linspace(logs.min(), logs.max(), ANCHORS)}
    steps = max(min(options["steps"], WARM_UP_STEPS + options["epochs"] * len(logs) // BATCH), 1)

    def loss_of(batch: Rows) -> torch.Tensor:
        logits, centres = mixture(torch, weights, _with_input_noise(evidence, batch, options["blur"], random))
        return _loss(target, logits.log_softmax(1), centres, amounts[batch], options["boldness"])

    batches = random.choice(len(logs), (steps, BATCH), p=shares / shares.sum())
    descend(learned.values(), loss_of, batches, LEARNING_RATE, weight_decay=0.05)
    arrays = {name: tensor.detach().numpy() for name, tensor in weights.items()}
    return _for_raw_evidence(arrays, of_features, of_situations)


def _first_weights(of_features: Scale, random: np.random.Generator) -> dict[str, torch.Tensor]:
    arrays = {name: random.uniform(-1, 1, shape) / np.sqrt(shape[0]) for name, shape in LAYERS.items()}
    arrays |= {name + " bias": np.zeros(LAYERS[name][1]) for name in BIASED}
    arrays["components"] *= 0.3
    arrays["background bias"] -= 2
    arrays["direct"] = np.zeros(LAYERS["direct"])
    for name, weight in INITIAL_WEIGHTS.items():
        column = CANDIDATE_FEATURES.index(name)
        arrays["direct"][column] = weight * of_features[1][column]
    return {
        name: torch.tensor(array, dtype=torch.float32, requires_grad=True) for name, array in arrays.items()
    }


def _with_input_noise(
    evidence: Evidence, batch: Any, input_noise: float, random: np.random.Generator
) -> Evidence:
    """A sweep's jobs share a situation and an outcome. Noise keeps the network from learning them by heart."""
    situations, features, values, scaled = (part[batch] for part in evidence)
    situations += input_noise * random.standard_normal(situations.shape, dtype=np.float32)
    dropout = min(input_noise / 5, 0.5)
    features *= (random.random((len(batch), 1, features.shape[2])) >= dropout) / np.float32(1 - dropout)
    return Evidence._make(torch.from_numpy(part) for part in (situations, features, values, scaled))


def _loss(
    target: Target, log_shares: torch.Tensor, centres: torch.Tensor, amounts: Floats, boldness: float
) -> torch.Tensor:
    """The negative log likelihood; for amounts, less a reward for the accuracy of a draw from the mixture."""
    shares = log_shares.clamp(min=-30).exp()
    if target.is_class:
        edges = np.array([-1e3, *target.to_log(np.array(target.edges)), 1e3], dtype=np.float32)
        low, high = (torch.from_numpy(edges[target.classes(amounts) - side, None]) for side in (1, 0))
        within = _laplace_below((high - centres) / _WIDTHS) - _laplace_below((low - centres) / _WIDTHS)
        return -((shares * within).sum(1) + 1e-6).log().mean()
    distances = (torch.tensor(target.to_log(amounts)[:, None], dtype=torch.float32) - centres).abs()
    likelihood = (log_shares - distances / _WIDTHS - _WIDTHS.log()).clamp(min=-60).logsumexp(1)
    accuracy = (shares * (-distances).exp() / (1 + _WIDTHS)).sum(1)
    return -(likelihood + boldness * accuracy).mean()


def _laplace_below(steps: torch.Tensor) -> torch.Tensor:
    return 0.5 - 0.5 * steps.sign() * (-steps.abs().clamp(max=30)).expm1()


def _standardise(inputs: Float32s, sample: Float32s) -> Scale:
    """A column that never varied is left as wide as it is, lest it swamp the network when it does."""
    mean = sample.sum(axis=0) / max(len(sample), 1)
    deviation = np.sqrt(np.square(sample - mean).sum(axis=0) / max(len(sample), 1))
    spread = np.where(deviation > 1e-3, deviation + 0.1, 1).astype(np.float32)
    inputs -= mean
    inputs /= spread
    return mean, spread


def _for_raw_evidence(
    weights: dict[str, Float32s], of_features: Scale, of_situations: Scale
) -> dict[str, Float32s]:
    """Folds the standardising into the layers that read the evidence."""
    for name, (mean, spread), biased in (
        ("candidate", of_features, "situation"),
        ("direct", of_features, "direct"),
        ("situation", of_situations, "situation"),
        ("summary", of_situations, "summary"),
    ):
        reading = weights[name][-len(mean) :]
        reading /= spread[:, None]
        weights[biased + " bias"] -= mean @ reading
    return weights
