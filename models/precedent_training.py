"""Fits the precedent network. Only a fit imports this, and with it torch."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from jobcast.features.precedent import Evidence
from jobcast.features.similar_traits import Singles
from jobcast.jobs import Floats
from jobcast.models.precedent_network import ANCHORS, BIASED, LAYERS, WIDTH_OF, WIDTHS, mixture
from jobcast.targets import Target

BATCH = 64
LEARNING_RATE = 6e-3
WARM_UP_STEPS = 20
_WIDTHS = torch.from_numpy(WIDTHS[WIDTH_OF])


def train(
    target: Target, evidence: Evidence, amounts: Floats, shares: Floats, options: Mapping[str, Any], seed: int
) -> dict[str, Singles]:
    """The network's weights. Examples are drawn by their `shares`. Overwrites `evidence`."""
    random = np.random.default_rng(seed)
    logs = target.to_log(amounts)
    scales = {
        "candidate": _standardise(evidence.features, evidence.features[::7][evidence.values[::7] >= 0]),
        "situation": _standardise(evidence.situations, evidence.situations),
    }
    start = {name: random.uniform(-1, 1, shape) / np.sqrt(shape[0]) for name, shape in LAYERS.items()}
    start |= {name + " bias": np.zeros(LAYERS[name][1]) for name in BIASED}
    learned = {
        name: torch.tensor(array, dtype=torch.float32, requires_grad=True) for name, array in start.items()
    }
    weights = learned | {"anchors": torch.linspace(max(logs.min() - 1, 0), logs.max(), ANCHORS)}
    steps = min(options["steps"], WARM_UP_STEPS + options["epochs"] * len(logs) // BATCH)
    optimiser = torch.optim.AdamW(learned.values(), betas=(0.9, 0.98), weight_decay=0.05, fused=True)
    with _one_thread():
        for step, batch in enumerate(random.choice(len(logs), (steps, BATCH), p=shares / shares.sum())):
            optimiser.param_groups[0]["lr"] = (
                LEARNING_RATE * min((step + 1) / WARM_UP_STEPS, 1) * (1 - step / steps)
            )
            logits, centres = mixture(
                torch, weights, Evidence._make(torch.from_numpy(part[batch]) for part in evidence)
            )
            optimiser.zero_grad()
            _loss(target, logits.log_softmax(1), centres, amounts[batch], options["boldness"]).backward()
            optimiser.step()
    return _for_raw_evidence({name: tensor.detach().numpy() for name, tensor in weights.items()}, scales)


def _loss(
    target: Target, log_shares: torch.Tensor, centres: torch.Tensor, amounts: Floats, boldness: float
) -> torch.Tensor:
    """The negative log likelihood, less a reward for the accuracy of a draw from the mixture."""
    shares = log_shares.clamp(min=-30).exp()
    if target.is_class:
        edges, classes = (
            np.array([-1e3, *target.to_log(np.array(target.edges)), 1e3], np.float32),
            target.classes(amounts),
        )
        low, high = ((torch.from_numpy(edges[classes - side, None]) - centres) / _WIDTHS for side in (1, 0))
        return -((shares * (_laplace_below(high) - _laplace_below(low))).sum(1) + 1e-6).log().mean()
    distances = (torch.tensor(target.to_log(amounts)[:, None], dtype=torch.float32) - centres).abs()
    likelihood = (log_shares - distances / _WIDTHS - _WIDTHS.log()).logsumexp(1)
    accuracy = (shares * (-distances).exp() / (1 + _WIDTHS)).sum(1)
    return -(likelihood + boldness * accuracy).mean()


def _laplace_below(steps: torch.Tensor) -> torch.Tensor:
    return 0.5 - 0.5 * steps.sign() * (-steps.abs().clamp(max=30)).expm1()


def _standardise(inputs: Singles, sample: Singles) -> tuple[Singles, Singles]:
    if not len(sample):
        sample = np.zeros((1, inputs.shape[-1]), dtype=np.float32)
    mean, spread = sample.mean(axis=0), sample.std(axis=0) + 0.1
    inputs -= mean
    inputs /= spread
    return mean, spread


def _for_raw_evidence(
    weights: dict[str, Singles], scales: Mapping[str, tuple[Singles, Singles]]
) -> dict[str, Singles]:
    """Folds the standardising into the layers that read the evidence."""
    for name, inputs, bias in (
        ("candidate", "candidate", "situation"),
        ("situation", "situation", "situation"),
        ("summary", "situation", "summary"),
    ):
        mean, spread = scales[inputs]
        reading = weights[name][-len(mean) :]
        reading /= spread[:, None]
        weights[bias + " bias"] -= mean @ reading
    return weights


@contextmanager
def _one_thread() -> Iterator[None]:
    """Steps this small lose by more threads. Denormal numbers, which spent weights become, are very slow."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
