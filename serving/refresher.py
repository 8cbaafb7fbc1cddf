"""Refreshes every site in turn, and knows when the service is ready. No site can hold up the others for long."""

import threading
import time

from jobcast.errors import JobcastError
from jobcast.serving.cache import cached_sites
from jobcast.serving.champions import Champions, cause, log
from jobcast.store.database import open_database
from jobcast.store.sites import site_names

# After this long a site's refresh goes on beside the others'. A first load may have to compile the models' code.
LOADING_SECONDS, REFRESHING_SECONDS = 180.0, 20.0


class Refresher:
    def __init__(self, champions: Champions) -> None:
        self._champions = champions
        self._threads: dict[str, threading.Thread] = {}
        self._has_tried_all = self._has_no_sites = False

    @property
    def is_ready(self) -> bool:
        """Every site has had its turn, and one at least can be answered for, unless there are none."""
        return self._has_tried_all and (bool(self._champions.states) or self._has_no_sites)

    def refresh_all(self) -> None:
        home = self._champions.home
        sites = {*cached_sites(home), *self._champions.states}
        try:
            sites |= set(site_names(open_database(home)))
            self._has_no_sites = not sites
        except Exception as error:  # The sites of the cache are still served.
            log.warning("The store is down: %s", cause(error))
        self._threads = {site: thread for site, thread in self._threads.items() if thread.is_alive()}
        for site in sorted(sites - set(self._threads)):
            self._threads[site] = threading.Thread(target=self._refresh, args=(site,), daemon=True)
            self._threads[site].start()
            self._wait_for(site)
        self._has_tried_all = True

    def _refresh(self, site: str) -> None:
        try:
            self._champions.refresh(site)
        except JobcastError as error:
            log.warning("%s", error)

    def _wait_for(self, site: str) -> None:
        thread, began = self._threads[site], time.monotonic()
        while thread.is_alive() and site not in self._champions.states:
            if time.monotonic() > began + LOADING_SECONDS:
                break
            thread.join(0.1)
        else:
            thread.join(REFRESHING_SECONDS)
        if thread.is_alive():
            log.warning("%s is slow to refresh. The other sites do not wait for it.", site)
