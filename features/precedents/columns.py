"""The features of the `precedent` model, by name.

Compiled code fills them in as records, and the network reads the same memory as a float32 matrix. A saved
network depends on this order. Features are scaled to about one, and those that do not apply stay 0.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from jobcast.features.precedents.index import KEYS
from jobcast.features.precedents.search import POOLS, SOURCE_NAMES
from jobcast.features.precedents.traits import LABEL_NAMES, SIBLING, Float32s

Records = npt.NDArray[np.void]

# The names of the elements of the fields that are arrays.
_ELEMENTS: dict[str, Sequence[str]] = {
    "rank_in": SOURCE_NAMES,
    "same": LABEL_NAMES[: SIBLING + 1],
    "pool": [LABEL_NAMES[key] for key in KEYS[:POOLS]],
}


def _record(*fields: str | tuple[str, Any]) -> np.dtype[np.void]:
    typed = [(field, np.float32) if isinstance(field, str) else field for field in fields]
    return np.dtype([(name, kind, len(_ELEMENTS[name]) if name in _ELEMENTS else ()) for name, kind in typed])


# What a job's peers were doing: its siblings, or all its user's jobs.
_ACTIVITY = _record(
    *("log_gap", "log_place_in_sweep", "log_waiting", "previous_has_left"),
    *("log_running", "running_share", "log_oldest_age", "log_youngest_age", "mean_log_age"),
    *("log_finished", "none_finished"),
    *("log_since_last_end", "last_failed", "last_log_runtime", "last_is_twin"),
)
SITUATION = _record(
    ("siblings", _ACTIVITY),
    ("user", _ACTIVITY),
    *("log_cpus", "log_nodes", "log_gpus", "log_limit", "log_memory", "sin_hour", "cos_hour"),
    *("previous_is_sibling", "limit_change", "cpus_change"),
)

_TEXT = _record("shortfall", "similarity")
_SIZE = _record("change", "equal")
_AMONG_PEERS = _record(
    *("gap_difference", "place_difference", "previous_had_left"),
    *("outlived_share", "close_share", "beyond_oldest"),
)
# A job and one of its precedents, whatever the target.
PAIR = _record(
    ("script", _TEXT),
    ("name", _TEXT),
    *("rank_in", "same"),
    *(("cpus", _SIZE), ("limit", _SIZE), ("memory", _SIZE)),
    "serial_closeness",
    *("log_since_end", "log_since_submit", "log_wait", "same_time_of_day"),
    *("log_runtime", "log_share_of_limit", "reached_limit", "failed", "timed_out", "cancelled"),
    ("siblings", _AMONG_PEERS),
    ("user", _AMONG_PEERS),
    *("follows_twin", "previous_equally_done", "previous_runtime_closeness", "pause_difference"),
)

_AMONG_POOL = _record("close", "near", "close_lately", "near_lately", "share_below", "change_from_latest")
# A candidate answer for one target.
CANDIDATE = _record(
    ("pair", PAIR),
    *("log_value", "is_limit", "is_oldest_age", "log_share_of_limit", "reaches_limit"),
    ("analogy", _record("fit", "count", "shift", "spread")),
    ("pool", _AMONG_POOL),
)


def feature_names(record: np.dtype[Any]) -> list[str]:
    """The name of each column of `as_matrix`, such as `pair.script.similarity`."""

    def walk(kind: np.dtype[Any], path: tuple[str, ...]) -> Iterator[str]:
        if kind.shape:
            for element in _ELEMENTS[path[-1]]:
                yield from walk(kind.base, (*path, element))
        elif kind.names:
            for name in kind.names:
                yield from walk(kind[name], (*path, name))
        else:
            yield ".".join(path)

    return list(walk(record, ()))


def as_matrix(records: Records) -> Float32s:
    """The same memory, with the features along a new last axis."""
    return records[..., None].view(np.float32)


SITUATION_FEATURES = feature_names(SITUATION)
CANDIDATE_FEATURES = feature_names(CANDIDATE)
