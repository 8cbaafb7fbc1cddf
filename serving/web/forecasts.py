"""Each site's latest forecast, read from the store once for all pages and viewers."""

import threading
from collections import defaultdict

from jobcast.forecast import Forecast
from jobcast.serving.champions import Champions
from jobcast.store.database import open_database
from jobcast.store.forecasts import aged, latest_identity, load_forecast


class Forecasts:
    def __init__(self, champions: Champions) -> None:
        self._champions = champions
        self._held: dict[tuple[str, bool], tuple[object, Forecast | None]] = {}
        self._reading: defaultdict[tuple[str, bool], threading.Lock] = defaultdict(threading.Lock)

    def latest(self, site: str, with_jobs: bool = True) -> Forecast | None:
        """It is shared, so do not change it. While the store is down, it is the last one that was read."""
        home, key = self._champions.home, (site, with_jobs)
        state = self._champions.states.get(site)
        if key not in self._held or state is None or "store" not in state.faults:
            engine = open_database(home)
            identity = latest_identity(engine, site)
            with self._reading[key]:
                if key not in self._held or self._held[key][0] != identity:
                    self._held[key] = identity, load_forecast(engine, site, with_jobs=with_jobs)
        forecast = self._held[key][1]
        return forecast and aged(home, forecast)

    def identity(self, site: str) -> object:
        """Of the forecast that `latest` last gave without its jobs."""
        return self._held[site, False][0]
