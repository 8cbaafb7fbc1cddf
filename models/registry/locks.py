"""Who may change a site's models, and when. A lock ends with its process, so it also shows that one is alive.

Training takes minutes or hours. A champion is swapped under a lock of its own, which is held only for a moment.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

from filelock import FileLock, Timeout

from jobcast.home import Home
from jobcast.models.registry.tracking import explained
from jobcast.models.registry.versions import Registry
from jobcast.store.database import open_database
from jobcast.store.sites import site_info

Work = Literal["train", "by-hand", "compare", "swap"]

_QUIET_SECONDS = 2
_DOING: dict[Work, str] = {
    "train": "training, pruning or backup",
    "by-hand": "`models promote --model`, pruning or backup",
    "compare": "comparison, pruning or backup",
    "swap": "change to the models",
}

log = logging.getLogger("jobcast.training")


@contextmanager
def turn(home: Home, site: str, work: Work) -> Iterator[None]:
    lock = _lock(home, site, work)
    try:
        lock.acquire(timeout=_QUIET_SECONDS)
    except Timeout:
        log.warning("Waiting for another %s of %s to finish.", _DOING[work], site)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def turn_if_free(home: Home, site: str, work: Work) -> Iterator[bool]:
    with ExitStack() as stack:
        try:
            stack.enter_context(_lock(home, site, work).acquire(timeout=0))
            is_free = True
        except Timeout:
            is_free = False
        yield is_free


def is_training(home: Home, site: str) -> bool:
    with turn_if_free(home, site, "train") as is_free:
        return not is_free


@contextmanager
def no_training(home: Home, site: str) -> Iterator[None]:
    """No run or version is made meanwhile. A champion can still be swapped."""
    with turn(home, site, "train"), turn(home, site, "by-hand"), turn(home, site, "compare"):
        yield


@contextmanager
def swapping(home: Home, site: str) -> Iterator[Registry]:
    """For changing which version is the champion."""
    site_info(open_database(home), site)
    with turn(home, site, "swap"), explained():
        yield Registry(home, site)


@contextmanager
def registry_of(home: Home, site: str) -> Iterator[Registry]:
    """For deleting runs and versions: nobody else changes the site's models meanwhile."""
    site_info(open_database(home), site)
    with no_training(home, site), swapping(home, site) as registry:
        yield registry


def _lock(home: Home, site: str, work: Work) -> FileLock:
    return FileLock(home.folder("locks") / f"{work}-{site}.lock")
