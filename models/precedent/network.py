"""The network that weighs a job's candidates, and so gives its log amount a mixture of Laplace distributions.

Each candidate brings components of several widths, and anchors spread over the site's range stand for
"none of these". One forward pass serves torch, which trains it, and NumPy, which answers far sooner.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jobcast.features.precedents.columns import CANDIDATE_FEATURES, SITUATION_FEATURES
from jobcast.features.precedents.evidence import CANDIDATES, Evidence

WIDTHS = np.array([0.015, 0.07, 0.25, 0.7, 0.1, 0.5], dtype=np.float32)
PER_CANDIDATE, ANCHORS = 5, 20
# Each component's place in WIDTHS. A candidate's first two lie on it, the network shifts the next two, and
# the last lies on its scaled value.
WIDTH_OF = np.repeat(np.arange(len(WIDTHS)), [CANDIDATES] * PER_CANDIDATE + [ANCHORS])

_FIRST, _SECOND, _SUMMARY, _HEADS, _KERNELS, _SHIFTS = 48, 32, 64, 2, 5, 2
LAYERS = {
    "candidate": (len(CANDIDATE_FEATURES), _FIRST),
    "direct": (len(CANDIDATE_FEATURES), 1),
    "situation": (len(SITUATION_FEATURES), _FIRST),
    "attention": (_FIRST, _HEADS),
    "summary": (_HEADS * _FIRST + len(SITUATION_FEATURES), _SUMMARY),
    "gate": (_SUMMARY, _FIRST),
    "own": (_FIRST, _SECOND),
    "context": (_SUMMARY, _SECOND),
    "agreement": (_KERNELS * _HEADS, _SECOND),
    "components": (_SECOND, _SHIFTS + PER_CANDIDATE),
    "background": (_SUMMARY, ANCHORS),
}
BIASED = ("direct", "situation", "summary", "context", "background")


def mixture(xp: Any, weights: Mapping[str, Any], evidence: Evidence) -> tuple[Any, Any]:
    """Each component's logit and centre. `xp` is the module of the arrays.

    Candidates are read one by one, summed up by attention, and then read again beside that summary and
    their agreement with the others. Every product is taken job by job, so that rounding does not depend on
    the rest of the batch.
    """
    jobs = len(evidence.values)
    situations, values, scaled = (
        evidence.situations[:, None],
        evidence.values[:, None],
        evidence.scaled[:, None],
    )

    def layer(name: str, inputs: Any) -> Any:
        outputs = inputs @ weights[name]
        return outputs + weights[name + " bias"] if name in BIASED else outputs

    def relu(inputs: Any) -> Any:
        return np.maximum(inputs, 0, out=inputs) if xp is np else inputs.relu_()

    first = relu(layer("candidate", evidence.features) + layer("situation", situations))
    direct = layer("direct", evidence.features).mT + (values < 0) * xp.full_like(values, -80)
    attention = softmax(xp, layer("attention", first).mT + direct)
    attended = (attention @ first).reshape(jobs, 1, -1)
    summary = relu(layer("summary", xp.concatenate([attended, situations], axis=2)))
    agreement = xp.concatenate([attention @ kernel for kernel in _kernels(values, scaled)], axis=1).mT
    gated = first * (1 + layer("gate", summary))
    second = relu(layer("own", gated) + layer("context", summary) + layer("agreement", agreement))
    outputs = layer("components", second).mT
    logits = (outputs[:, _SHIFTS:] + direct).reshape(jobs, -1), layer("background", summary)[:, 0]
    shifted = (values + 0.3 * outputs[:, :_SHIFTS]).reshape(jobs, -1)
    anchors = weights["anchors"] + xp.zeros_like(logits[1])
    centres = evidence.values, evidence.values, shifted, evidence.scaled, anchors
    return xp.concatenate(logits, axis=1), xp.concatenate(centres, axis=1)


def _kernels(values: Any, scaled: Any) -> tuple[Any, ...]:
    """How each candidate lies to each other: close, near, above or below, and close once scaled."""
    steps = values - values.mT
    distances = abs(steps)
    return (
        *(0.2 / (0.1 + distances), 1 / (0.5 + steps * steps), steps / (0.5 + 0.5 * distances)),
        *(0.2 / (0.1 + abs(scaled - scaled.mT)), 0.2 / (0.1 + abs(scaled - values.mT))),
    )


def softmax(xp: Any, logits: Any) -> Any:
    if xp is not np:
        return logits.softmax(-1)
    powers = np.exp(np.maximum(logits - logits.max(axis=-1, keepdims=True), -40))
    return powers / powers.sum(axis=-1, keepdims=True)
