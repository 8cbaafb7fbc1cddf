"""How lately a site's queue was seen. A wait is only as good as that."""

import time
from contextlib import suppress

from jobcast.features.history import History
from jobcast.home import Home

_CLOCK_SKEW_SECONDS = 60


def latest_event(history: History) -> float:
    """0 if there is none. A time in the future is a mistake, and does not count."""
    horizon, latest = (
        time.time() + _CLOCK_SKEW_SECONDS,
        history.cached("latest", lambda: history.latest_moment),
    )
    if latest <= horizon:
        return max(latest, 0.0)
    moments = history.last_moments()
    return float(moments.max(where=moments <= horizon, initial=0))


def last_seen(home: Home, site: str, history: History) -> float:
    """When the queue was last seen. 0 if there is no job."""
    if latest := latest_event(history):
        with suppress(OSError):  # A poll writes the cluster's description even when no job has changed.
            latest = max(latest, (home.path / "sites" / site / "cluster.json").stat().st_mtime)
    return latest


def stale_since(home: Home, site: str, history: History, moment: float) -> float | None:
    """When the queue was last seen, if that was too long before `moment`."""
    if not (latest := last_seen(home, site, history)):
        return None
    return latest if moment - latest > 3_600 * home.settings.site(site).forecast.stale_after_hours else None
