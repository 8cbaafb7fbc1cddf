"""The title and the ticks of an axis that shows a target."""

import numpy as np

from jobcast.jobs import Floats
from jobcast.targets import Target

_TICKS = {
    "seconds": (0, 10, 60, 600, 3600, 36_000, 432_000),
    "bytes": tuple(2.0**power for power in range(0, 60, 2)),
    "bytes/s": tuple(2.0**power for power in range(0, 40, 2)),
    "share": (0.01, 0.05, 0.1, 0.25, 0.5, 1),
    "watts": tuple(step * 10.0**power for power in range(8) for step in (1, 3)),
}
_AMOUNT_UNITS = {"seconds": "time", "bytes": "bytes", "share": "% of the time allocated", "watts": "watts"}
_CLASS_UNITS = {"share": "% of allocated CPU time", "bytes": "bytes per core", "bytes/s": "bytes/s per core"}


def with_unit(target: Target) -> str:
    if target.is_class:
        return f"{target.label} ({_CLASS_UNITS[target.unit]})"
    return f"{target.label} ({_AMOUNT_UNITS[target.unit]}, log scale)"


def round_amounts(target: Target, low: float, high: float) -> Floats:
    """The amounts to mark on an axis whose coordinates, from `low` to `high`, are `target.to_log`."""
    least, most = target.from_log(np.array([low, high]))
    ticks = np.array([tick for tick in _TICKS[target.unit] if least <= tick <= most], dtype=np.float64)
    if len(ticks) < 2:
        ticks = target.from_log(np.linspace(low, high, 7)[1::2])
    return ticks[:: 1 + len(ticks) // 7]
