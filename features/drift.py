"""How far a site's latest jobs have moved from the ones before them."""

import numpy as np
import pandas as pd

from jobcast.features.history import History
from jobcast.jobs import Floats
from jobcast.targets import RUNTIME

LARGE_DRIFT = 0.25
_RECENT_GROUPS = 200
_EARLIER_GROUPS = 2_000
_MIN_GROUPS = 100
_BINS = 5


def drift(history: History) -> dict[str, float]:
    """The population stability index of runtimes and requests; nothing if the log is too short to tell.

    Each (user, day) counts once, by its median job, or every sweep would look like a change of workload.
    """
    rows = history.finished(RUNTIME)[0]
    jobs = history.jobs
    columns = {
        "runtime": history.amounts(RUNTIME),
        "cpus": jobs.cpus,
        "requested_seconds": jobs.requested_seconds,
    }
    table = pd.DataFrame({name: values[rows] for name, values in columns.items()})
    groups = table.groupby([history.end[rows] // 86_400, jobs.user[rows]]).median()
    recent_count = min(_RECENT_GROUPS, len(groups) // 2)
    found = {}
    for name in columns:
        recent = groups[name].iloc[len(groups) - recent_count :].dropna().to_numpy()
        earlier = groups[name].iloc[: len(groups) - recent_count].tail(_EARLIER_GROUPS).dropna().to_numpy()
        if min(len(recent), len(earlier)) >= _MIN_GROUPS:
            found[name] = _stability_index(earlier, recent)
    return found


def _stability_index(earlier: Floats, recent: Floats) -> float:
    edges = np.unique(np.quantile(np.append(earlier, recent), np.arange(1, _BINS) / _BINS, method="lower"))
    before, after = (
        (np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1) + 0.5)
        / (len(values) + 0.5 * _BINS)
        for values in (earlier, recent)
    )
    return float((after - before) @ np.log(after / before))
