"""The networks that give a job's remaining wait a mixture of logistic distributions.

Waits are on a logarithmic scale that is linear near zero. Each candidate, such as a simulated start, brings a
component, which a network weighs, shifts and widens. Anchors spread over the site's range stand for "none of
these". One forward pass serves torch, which trains the networks, and NumPy, which answers far sooner.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jobcast.features.queue_state.columns import FEATURES
from jobcast.jobs import Floats

HIDDEN, ANCHORS = 96, 6
LARGEST_SHIFT, NARROWEST = 0.5, 0.03


def _named(*parts: str) -> Any:
    return np.flatnonzero([any(part in name for part in parts) for name in FEATURES])


_SIMULATED, _PAST_WAITS = _named("start."), _named("last_wait", "median_wait")
# The last candidate is the time that the job has already waited.
_CANDIDATES = np.concatenate(
    [_PAST_WAITS, _SIMULATED, _named("by_pace", "same_hour", "oldest_age"), _named("waited")]
)
_SECONDS = np.union1d(_CANDIDATES, _named("limit", "runtime", "since_", "_age", "_wait"))
_OFTEN_UNKNOWN = _named("last_wait", "oldest_age", "limit")
_CYCLES_A_DAY = np.array([1, 2, 3, 1 / 7, 2 / 7, 3 / 7])
COMPONENTS = len(_CANDIDATES) + ANCHORS


class Evidence(NamedTuple):
    """A row a job. `centres` are its candidates and the anchors; one that the job lacks is negative."""

    inputs: Any
    centres: Any


def evidence_of(
    figures: Floats, moments: Floats, waited: Floats, scale_seconds: float, top: float
) -> Evidence:
    """The anchors reach up to `top`."""
    scaled = np.maximum(figures, 0)
    scaled[:, _SECONDS] /= scale_seconds
    angles = 2 * np.pi / 86_400 * moments[:, None] * _CYCLES_A_DAY
    flags = np.isnan(figures[:, _OFTEN_UNKNOWN]), figures[:, _SIMULATED] > 0
    inputs = np.hstack(
        [np.log1p(np.fmax(scaled, 0)), *flags, np.sin(angles), np.cos(angles)], dtype=np.float32
    )
    candidates = scaled[:, _CANDIDATES]
    candidates[:, : len(_PAST_WAITS)] -= waited[:, None] / scale_seconds
    centres = np.empty((len(figures), COMPONENTS), np.float32)
    centres[:, :-ANCHORS] = np.where(candidates >= 0, np.log1p(np.abs(candidates)), -1)
    centres[:, -ANCHORS:] = top / (ANCHORS - 1) * np.arange(ANCHORS)
    return Evidence(inputs, centres)


def mixtures(xp: Any, weights: Mapping[str, Any], inputs: Any, centres: Any) -> tuple[Any, Any, Any]:
    """Each component's logit, centre and width. `xp` is the module of the arrays, and `inputs` are standardised.

    The weights' first axis is the network, and so is the last but two of the results.
    """

    def layer(name: str, values: Any) -> Any:
        return values @ weights[name] + weights[name + " bias"]

    def silu(values: Any) -> Any:
        return values * (0.5 + 0.5 * np.tanh(values / 2)) if xp is np else xp.nn.functional.silu(values)

    first = silu(layer("first", inputs))
    outputs = layer("components", first + silu(layer("second", first)))
    logits, shifts, widths = (outputs[..., n * COMPONENTS : (n + 1) * COMPONENTS] for n in range(3))
    widths = NARROWEST + 0.5 * xp.log1p(xp.exp(widths.clip(-20, 20) - 1))
    waited, shifted = centres[..., -ANCHORS - 1, None], centres + shifts * weights["reach"]
    # The longer a job has waited, the less likely it is to start just now, however well it seems to fit.
    doubt = weights["doubt"] * (waited - shifted.clip(0, None)).clip(0, None)
    return logits - doubt - 50 * (centres < 0), shifted, widths
