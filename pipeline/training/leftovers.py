"""Clears up in MLflow after a training or a comparison that did not come to its end.

A run stays RUNNING until everything that belongs to it is done, so all that is half made hangs on such a run.
"""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from filelock import FileLock

from jobcast.home import Home
from jobcast.models.registry.locks import Work, turn, turn_if_free
from jobcast.models.registry.tracking import Run, explained
from jobcast.models.registry.versions import Registry, Version
from jobcast.store.database import open_database
from jobcast.store.sites import site_info

PAST_OUTCOME = "used for a past moment"
# This home's locks say nothing of another home that shares the MLflow server, so its runs get this long.
ELSEWHERE_SECONDS = 86_400
# An earlier release names no home, and has a run open only while it writes it.
_UNNAMED_SECONDS = 60
_WORK_OF: dict[str, Work] = {
    "contest": "train",
    "past": "train",
    "by hand": "by-hand",
    "comparison": "compare",
}


def owner_tags(home: Home) -> dict[str, str]:
    """For the runs of one training. The home's id is kept with its locks, so a restored copy has another."""
    return {"training": uuid.uuid4().hex[:12], "home": _home_id(home)}


@contextmanager
def working_on(home: Home, site: str, work: Work) -> Iterator[Registry]:
    """For making runs and versions, which one process does at a time for each kind of `work`."""
    site_info(open_database(home), site)
    with turn(home, site, work), explained():
        registry = Registry(home, site)
        _clear_up(home, registry, work)
        try:
            yield registry
        except BaseException as error:
            with suppress(Exception):  # MLflow may be what failed. The next check clears up then.
                _clear_up(home, registry, work, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise


def clear_up(home: Home, registry: Registry) -> None:
    """Leaves alone the work of a process that is alive."""
    for work in {_WORK_OF.get(run.tags.get("purpose", "")) for run in registry.tracking.running()}:
        if work:
            with turn_if_free(home, registry.site, work) as is_free:
                if is_free:
                    _clear_up(home, registry, work)


def end_unfinished(
    home: Home, registry: Registry, run: Run, status: Literal["FAILED", "KILLED"], cause: str
) -> None:
    """A contest's version is kept until the target's next training, which uses it if the data is the same."""
    outcome, target = status.lower(), run.tags.get("target")
    if target:
        shelf = registry.past if run.tags["purpose"] == "past" else registry
        with turn(home, registry.site, "swap"):
            version = next((each for each in shelf.versions(target) if each.run_id == run.id), None)
            if version and _is_in_use(shelf, version):
                outcome = PAST_OUTCOME if version.past else "promoted"
            elif version and run.tags["purpose"] == "contest":
                shelf.mark_abandoned(version, True)
            else:
                if version:
                    shelf.delete(version)
                shelf.delete_if_empty(target)
                registry.tracking.delete_model(run.id)
    registry.tracking.end(run.id, status, outcome=outcome, failure=cause)


def drop_abandoned(registry: Registry, target: str, chosen: Version | None) -> None:
    """For the holder of the lock on swaps, once `target` has been trained."""
    for version in registry.versions(target):
        if not version.abandoned:
            continue
        if (chosen and chosen.number == version.number) or _is_in_use(registry, version):
            registry.mark_abandoned(version, False)
        else:
            registry.delete(version)
            registry.tracking.delete_model(version.run_id)


def correct_past_outcomes(registry: Registry) -> None:
    """An earlier release tagged the models of past moments as promoted."""
    for run in registry.tracking.runs(purpose="past", outcome="promoted"):
        registry.tracking.tag(run.id, outcome=PAST_OUTCOME)


def _is_in_use(registry: Registry, version: Version) -> bool:
    aliased = registry.aliases().get(version.target, {}).values()
    return version.number in {*aliased, *registry.lineage(version.target)}


def _clear_up(
    home: Home, registry: Registry, work: Work, status: Literal["FAILED", "KILLED"] = "KILLED"
) -> None:
    """For the holder of the lock on `work`."""
    for run in registry.tracking.running():
        owner = run.tags.get("home")
        patience = ELSEWHERE_SECONDS if owner else _UNNAMED_SECONDS
        is_dead = owner == _home_id(home) or time.time() - run.started > patience
        if is_dead and "training" in run.tags and _WORK_OF.get(run.tags.get("purpose", "")) == work:
            end_unfinished(home, registry, run, status, "its process did not come to the end")


def _home_id(home: Home) -> str:
    path = home.folder("locks") / "home-id"
    with FileLock(path.with_suffix(".lock")):
        if not (path.exists() and path.read_text()):
            path.write_text(uuid.uuid4().hex[:12])
        return path.read_text()
