"""The random forest on parsed submission fields that PRIONN compares itself with."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from jobcast.features.fields import FieldEncoder
from jobcast.features.history import Examples, History, Queries
from jobcast.jobs import Floats
from jobcast.models.point import PointModel

KEPT_ERRORS = 2_000


class Forest(PointModel):
    """Learns logarithms by default, since one huge job would otherwise set the mean of its whole leaf.

    The trees are kept as plain arrays: they are saved without a pickle and served without scikit-learn.
    """

    name = "rf"
    defaults: ClassVar = {"trees": 50, "logarithms": True}

    _encoder: FieldEncoder
    _nodes: dict[str, Any]
    _past_errors: Floats
    _learned_until: float

    def _fit(self, examples: Examples, history: History) -> None:
        from sklearn.ensemble import RandomForestRegressor

        if self.fitted and len(unseen := examples.take(examples.end > self._learned_until)):
            errors = self._errors(unseen, self._points(unseen.queries, history))
            self._past_errors = np.append(self._past_errors, errors)[-KEPT_ERRORS:]

        self._encoder = FieldEncoder.fit(examples.queries.jobs)
        fields = self._encoder.encode(examples.queries.jobs)
        forest = RandomForestRegressor(max(self.options["trees"], 1), random_state=self.seed)
        forest.fit(
            fields, self.target.to_log(examples.amounts) if self.options["logarithms"] else examples.amounts
        )
        self._nodes = _flattened([estimator.tree_ for estimator in forest.estimators_])
        self._learned_until = float(examples.end[-1])

        if not self.fitted:
            self._past_errors = self._out_of_bag_errors(examples, fields, forest.estimators_samples_)
        self._learn_spread(self._past_errors)

    def _out_of_bag_errors(self, examples: Examples, fields: Floats, bags: list[Any]) -> Floats:
        """A first fit has no past errors, so each job is predicted by the trees that did not draw it."""
        unseen = np.ones((len(examples), len(bags)))
        for tree, bag in enumerate(bags):
            unseen[bag, tree] = 0
        unseen[unseen.sum(axis=1) == 0] = 1
        return self._errors(examples, self._amounts(np.average(self._leaves(fields), axis=1, weights=unseen)))

    def _points(self, queries: Queries, history: History) -> Floats:
        return self._amounts(self._leaves(self._encoder.encode(queries.jobs)).mean(axis=1))

    def _amounts(self, learned: Floats) -> Floats:
        return self.target.from_log(learned) if self.options["logarithms"] else learned

    def _leaves(self, fields: Floats) -> Floats:
        """Each tree's answer for each job. scikit-learn chose its thresholds between float32 values."""
        nodes, values = self._nodes, fields.astype(np.float32)
        jobs, at = np.arange(len(fields))[:, None], np.tile(nodes["roots"], (len(fields), 1))
        while True:
            goes_left = values[jobs, nodes["field"][at]] <= nodes["threshold"][at]
            below = np.where(goes_left, nodes["left"][at], nodes["right"][at])
            if (below == at).all():
                return np.asarray(nodes["value"][at])
            at = below

    def _save(self, folder: Path) -> dict[str, Any]:
        np.savez_compressed(folder / "forest.npz", **self._nodes)
        return super()._save(folder) | {
            "known": self._encoder.known,
            "past_errors": self._past_errors.tolist(),
            "learned_until": self._learned_until,
        }

    def _load(self, folder: Path, state: dict[str, Any]) -> None:
        super()._load(folder, state)
        with np.load(folder / "forest.npz") as arrays:
            self._nodes = dict(arrays)
        self._encoder = FieldEncoder(state["known"])
        self._past_errors, self._learned_until = np.array(state["past_errors"]), state["learned_until"]


def _flattened(trees: list[Any]) -> dict[str, Any]:
    """All trees' nodes in one numbering, in which a leaf is its own child."""
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])

    def joined(attribute: str) -> Any:
        return np.concatenate([getattr(tree, attribute).ravel() for tree in trees])

    def children(side: str) -> Any:
        child = joined(f"children_{side}")
        return np.where(child < 0, np.arange(len(child)), child + np.repeat(roots, sizes))

    return {
        "roots": roots,
        "left": children("left"),
        "right": children("right"),
        "field": np.maximum(joined("feature"), 0),
        "threshold": joined("threshold"),
        "value": joined("value"),
    }
