"""Fits the networks of `queue_state`. Only a fit imports this, and with it torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from jobcast.jobs import Floats, Mask, Rows
from jobcast.models.descent import WARM_UP_STEPS, descend
from jobcast.models.queue_state.network import ANCHORS, COMPONENTS, HIDDEN, LARGEST_SHIFT, Evidence, mixtures

BATCH = 128
LEARNING_RATE = 5e-3
EPOCHS = 20
NOISE_ROWS = 4_096


def train(
    evidence: Evidence,
    logs: Floats,
    is_censored: Mask,
    shares: Floats,
    options: Mapping[str, Any],
    random: np.random.Generator,
) -> dict[str, Any]:
    """The weights of a network for each row of `shares`, by which it draws its examples.

    Of a job that `is_censored`, it is known only that it waited for at least its `logs`.
    """
    networks, width = len(shares), evidence.inputs.shape[1]
    layers = {"first": (width, HIDDEN), "second": (HIDDEN, HIDDEN), "components": (HIDDEN, 3 * COMPONENTS)}
    arrays = {
        name: random.uniform(-1, 1, (networks, *shape)) / shape[0] ** 0.5 for name, shape in layers.items()
    }
    arrays["components"] *= 0.2
    arrays |= {f"{name} bias": np.zeros((networks, 1, shape[1])) for name, shape in layers.items()}
    arrays["doubt"] = np.ones((networks, 1, COMPONENTS))
    learned = {
        name: torch.tensor(array, dtype=torch.float32, requires_grad=True) for name, array in arrays.items()
    }
    # The first anchor stays at no wait.
    reach = [LARGEST_SHIFT] * (COMPONENTS - ANCHORS) + [0] + [1] * (ANCHORS - 1)
    weights = learned | {"reach": torch.tensor(reach)}
    inputs, centres, censored = map(torch.from_numpy, (*evidence, is_censored))
    truth = torch.tensor(logs, dtype=torch.float32)
    # Jobs that wait together share a queue and an outcome. Noise keeps a network from learning them by heart.
    noise = options["input_noise"] * random.standard_normal(
        (NOISE_ROWS + networks * BATCH, width), np.float32
    )

    def loss_of(batch: Rows) -> torch.Tensor:
        rows, some_noise = torch.from_numpy(batch), noise[random.integers(NOISE_ROWS) :][: batch.size]
        noisy = inputs[rows] + torch.from_numpy(some_noise).view(networks, BATCH, width)
        return networks * _loss(*mixtures(torch, weights, noisy, centres[rows]), truth[rows], censored[rows])

    steps = max(min(options["steps"], 3 * WARM_UP_STEPS + EPOCHS * len(logs) // BATCH), 1)
    batches = np.stack(
        [random.choice(len(logs), (steps, BATCH), p=own / own.sum()) for own in shares], axis=1
    )
    descend(learned.values(), loss_of, batches, LEARNING_RATE, weight_decay=0.1)
    return {name: tensor.detach().numpy() for name, tensor in weights.items()}


def _loss(
    logits: torch.Tensor,
    centres: torch.Tensor,
    widths: torch.Tensor,
    logs: torch.Tensor,
    censored: torch.Tensor,
) -> torch.Tensor:
    """The negative log likelihood: of the wait, or for a censored job of any longer one."""
    steps = (logs[..., None] - centres) / widths
    beyond = -torch.nn.functional.softplus(steps)
    likelihoods = torch.where(censored[..., None], beyond, steps + 2 * beyond - widths.log())
    return -(logits.log_softmax(-1) + likelihoods).clamp(min=-60).logsumexp(-1).mean()
