"""The page of a site's models."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
from fastapi import APIRouter, Request, Response

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.models.contract import requested
from jobcast.models.registry.tracking import runs_link
from jobcast.models.wait_data import lack_of_waits
from jobcast.models.waste.record import Record, track_records
from jobcast.reports.models import REPLAYED_JOBS, ServedModel, capitalised, health_section
from jobcast.serving.champions import SiteState
from jobcast.serving.metrics.models import failed_trainings
from jobcast.serving.web.pages import Web
from jobcast.serving.web.pedigrees import Pedigrees, Reading
from jobcast.settings.training import TrainingSettings
from jobcast.store.database import DatabaseError, open_database
from jobcast.store.health import Health, latest_health
from jobcast.targets import TARGETS, WAIT, lack

# A poll changes the record of thousands of jobs very little.
RECORDS_SECONDS = 600


class _Records:
    """How often each site's warnings were right. It is worked out in the background."""

    def __init__(self, web: Web) -> None:
        self._web = web
        self._held: dict[str, tuple[int, float, list[Record]]] = {}

    def latest(self, site: str) -> list[Record]:
        return self._held[site][2] if site in self._held else []

    def refresh(self, site: str) -> None:
        state, held = self._web.champions.state(site), self._held.get(site)
        if held is None or (held[0] != state.revision and time.monotonic() > held[1]):
            found = track_records(state.history, self._web.home.settings.site(site).warnings, REPLAYED_JOBS)
            self._held[site] = state.revision, time.monotonic() + RECORDS_SECONDS, found


def routes(web: Web) -> APIRouter:
    router, pedigrees, records = web.router(), Pedigrees(web.champions), _Records(web)
    web.keep_warm(pedigrees.refresh)
    web.keep_warm(records.refresh)

    @router.get("/models")
    def models(http: Request) -> Response:
        page = web.page(http)
        site, state, sees_all = page.site, page.state, page.viewer.sees_all_users
        settings, reading = web.home.settings, pedigrees.latest(site)
        training, health = settings.site(site).training, _health(web, site, state)
        served = list(_served(state, reading, training))
        unread = {
            (name, each.stamp) for name, each in state.models.items() if each.stamp
        } - reading.found.keys()
        if is_reading := bool(unread - reading.asked):
            page.expect_news()
        troubles = [_fault(part, cause if sees_all else None) for part, cause in state.faults.items()]
        if unread and not is_reading:
            troubles.append("Some scores could not be read from MLflow. The service's log has the cause.")
        failed = failed_trainings(web.home, site, health)
        return page.respond(
            "models_page.html",
            live=True,
            models=served,
            unrequested=_unrequested(state.history),
            is_reading=is_reading,
            is_generated=bool(state.info and state.info.generated),
            troubles=troubles,
            failed={target: cause if sees_all else None for target, cause in failed.items()},
            untrained=list(_untrained(site, state, training, failed)),
            health=health_section(page.shell, health, records.latest(site)),
            mlflow=runs_link(settings, reading.experiment) if sees_all else None,
            is_own_mlflow=not settings.mlflow_url,
        )

    return router


def _health(web: Web, site: str, state: SiteState) -> Health | None:
    with suppress(JobcastError, DatabaseError):  # The models are shown from memory all the same.
        return None if "store" in state.faults else latest_health(open_database(web.home), site)
    return None


def _served(state: SiteState, reading: Reading, training: TrainingSettings) -> Iterator[ServedModel]:
    for name, target in TARGETS.items():
        if served := state.models.get(name):
            pedigree = reading.found.get((name, served.stamp)) if served.stamp else None
            yield ServedModel(
                target, served.model.name, served.version, training.score_of(target.is_class), pedigree
            )


def _fault(part: str, cause: str | None) -> str:
    """A cause may hold the address of a database. That of the store or the registry goes to the log alone."""
    if part not in TARGETS:
        return f"The service cannot use the {part}, so it answers from what it loaded before. Its log has the cause."
    return f"The service cannot follow the champion of {part}{f': {cause}' if cause else ''}. The last good one stays."


def _unrequested(history: History) -> set[str]:
    """The targets for which the baseline `request` can only guess."""
    return {name for name, each in TARGETS.items() if np.isnan(requested(each, history.jobs, np.nan)).all()}


def _untrained(
    site: str, state: SiteState, training: TrainingSettings, failed: Mapping[str, str]
) -> Iterator[dict[str, str | None]]:
    lacks = state.history.cached("lacks", lambda: _lacks(state.history))
    for name, target in TARGETS.items():
        if name in state.models and state.models[name].version:
            continue
        reason, command = lacks[name], None
        if not reason and training.targets and name not in training.targets:
            reason = "is left out by the setting training.targets"
        elif not reason:
            reason = "failed to train" if name in failed else "has enough data, but is not trained yet"
            command = f"jobcast train --site {site} --target {name}"
        yield {"label": capitalised(target.label), "reason": reason, "command": command}


def _lacks(history: History) -> dict[str, str | None]:
    """The whole table of a history is slow to make, so this one has only numbers and the state."""
    names = [name for name in history.column_names if history.column(name).dtype != object]
    jobs = pd.DataFrame({name: history.column(name) for name in names}, copy=False)
    jobs["state"] = pd.Categorical(history.state)
    found = {name: lack(target, jobs) for name, target in TARGETS.items()}
    return found | {WAIT.name: found[WAIT.name] or lack_of_waits(jobs)}
