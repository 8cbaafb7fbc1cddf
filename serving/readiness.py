"""When the service says that it is ready: once its sites are loaded and, if one is large, its pages are prepared."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from jobcast.serving.champions import Champions
from jobcast.serving.refresher import Refresher

# A large site's pages take seconds to prepare. The service is ready after this long, even if they are not.
PAGES_SECONDS = 20.0


class Readiness:
    def __init__(self, champions: Champions, refresher: Refresher) -> None:
        self._champions, self._refresher = champions, refresher
        self._pages_begun: float | None = None
        self._has_pages = False

    @property
    def is_ready(self) -> bool:
        if not self._refresher.is_ready:
            return False
        if self._has_pages or all(state.history.is_whole for state in list(self._champions.states.values())):
            return True
        return self._pages_begun is not None and time.monotonic() >= self._pages_begun + PAGES_SECONDS

    @contextmanager
    def preparing_pages(self) -> Iterator[None]:
        """It first waits until the sites are loaded, so as not to slow that down."""
        while not self._refresher.is_ready:
            time.sleep(0.2)
        self._pages_begun = self._pages_begun or time.monotonic()
        yield
        self._has_pages = True
