"""What the service answers from: each site's champions and history, kept fresh, and kept when all else fails.

A request reads one unchanging `SiteState`. A refresh builds and tests the next one beside it, then swaps, so
no request is dropped. The last good state is also on disk, for a restart while the database or registry is down.
"""

import json
import logging
import shutil
import threading
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.files import replacing
from jobcast.home import Home, checked_site_name
from jobcast.jobs import job_table
from jobcast.models.baselines import LastTwo
from jobcast.models.contract import check_answers
from jobcast.models.families import load_model
from jobcast.models.registry.versions import CHAMPION, Registry, Stamp, past_alias
from jobcast.serving.answers import Served
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from jobcast.store.sites import SiteInfo, find_site, site_names
from jobcast.targets import RUNTIME

log = logging.getLogger("jobcast.service")


class NotFoundError(JobcastError):
    """What a request names is not there."""


@dataclass(frozen=True)
class SiteState:
    """`info` is None for a state read from disk. `faults` say what the last refresh could not do."""

    info: SiteInfo | None
    history: History
    models: dict[str, Served]
    faults: dict[str, str] = field(default_factory=dict)


class Champions:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.states: dict[str, SiteState] = {}
        self._registries: dict[str, Registry] = {}
        self._past: dict[str, dict[str, Served]] = {}
        self._refreshing: defaultdict[str, threading.RLock] = defaultdict(threading.RLock)

    def state(self, site: str) -> SiteState:
        return self.states.get(site) or self._first_state(site)

    def past(self, site: str, moment: float) -> tuple[dict[str, Served], History]:
        """The models trained for a past moment. They are asked for just after training, so nothing is stale."""
        history, registry = self.refresh(site).history, self._registry(site)
        stamps = registry.stamps(past_alias(moment))
        if not stamps:
            raise NotFoundError(
                f"{site} has no models as of that moment. A forecast of that moment trains them."
            )
        last = self._past.get(site, {})
        self._past[site] = models = {
            target: last[target]
            if target in last and last[target].stamp == stamp
            else Served(registry.load(registry.version(target, stamp.number)), stamp)
            for target, stamp in stamps.items()
        }
        return models, history

    def refresh_all(self) -> None:
        try:
            sites = site_names(open_database(self.home))
        except Exception as error:
            log.warning("The store is down: %s", _cause(error))
            sites = [saved.parent.name for saved in self.home.folder("cache").glob("*/models.json")]
        for site in sorted({*sites, *self.states}):
            try:
                self.refresh(site)
            except JobcastError as error:
                log.warning("%s", error)

    def refresh(self, site: str) -> SiteState:
        with self._refreshing[site]:
            old = self.states.get(site)
            try:
                state = self._fresh(site, old)
            except NotFoundError:
                self.states.pop(site, None)
                raise
            except Exception as error:  # Whatever failed, the last good state goes on answering.
                last = old or self._from_disk(site)
                if last is None:
                    raise JobcastError(
                        f"{site} cannot be loaded, and has not been served before: {_cause(error)}"
                    ) from error
                state = SiteState(last.info, last.history, last.models, {"store": _cause(error)})
            for part, fault in state.faults.items():
                if old is None or old.faults.get(part) != fault:
                    log.warning("%s, %s: %s", site, part, fault)
            self.states[site] = state
            return state

    def _first_state(self, site: str) -> SiteState:
        try:
            checked_site_name(site)
        except JobcastError as error:
            raise NotFoundError(str(error)) from None
        try:
            with self._refreshing[site]:
                return self.states.get(site) or self.refresh(site)
        except JobcastError:
            self._refreshing.pop(site, None)
            raise

    def _fresh(self, site: str, old: SiteState | None) -> SiteState:
        engine = open_database(self.home)
        with engine.connect() as connection:
            info = find_site(connection, site)
        if info is None:
            raise NotFoundError(f"There is no site {site!r}.")
        changed = old is None or old.info != info
        history = History(load_jobs(engine, site)) if old is None or changed else old.history
        models, faults = dict(old.models) if old else self._saved_models(site), {}
        try:
            faults = self._follow_registry(site, models, history)
        except Exception as error:
            faults = {"registry": _cause(error)}
        if "runtime" not in models or (changed and models["runtime"].version is None):
            models["runtime"] = _fallback(history)
        if changed:
            for served in models.values():
                check_answers(served.model, history)
        if old is None or changed or models != old.models:
            try:
                self._save(site, models, history if changed else None)
            except OSError as error:
                faults["disk"] = _cause(error)
        return SiteState(info, history, models, faults)

    def _follow_registry(self, site: str, models: dict[str, Served], history: History) -> dict[str, str]:
        """Replaces those of `models` whose champion has changed and works; returns why the others do not."""
        registry = self._registry(site)
        stamps = registry.stamps(CHAMPION)
        gone = [target for target, served in models.items() if served.stamp and target not in stamps]
        faults = dict.fromkeys(gone, "the registry has no champion any more")
        for target, stamp in stamps.items():
            if target in models and models[target].stamp == stamp:
                continue
            try:
                model = registry.load(registry.version(target, stamp.number))
                check_answers(model, history)
                models[target] = Served(model, stamp)
            except Exception as error:
                faults[target] = f"version {stamp.number} does not work: {_cause(error)}"
        return faults

    def _registry(self, site: str) -> Registry:
        if site not in self._registries:
            self._registries[site] = Registry(self.home, site)
        return self._registries[site]

    def _save(self, site: str, models: dict[str, Served], history: History | None) -> None:
        folder = self.home.folder("cache", site)
        stamps = {target: served.stamp for target, served in models.items() if served.stamp}
        kept = {_folder_name(target, stamp): models[target].model for target, stamp in stamps.items()}
        for name, model in kept.items():
            if not (folder / name / "model.json").exists():
                model.save(folder / name)
        if history is not None:
            with replacing(folder / "jobs.parquet") as path:
                history.table.to_parquet(path, index=False)
        with replacing(folder / "models.json") as path:
            path.write_text(json.dumps(stamps))
        for path in folder.iterdir():
            if path.is_dir() and path.name not in kept:
                shutil.rmtree(path, ignore_errors=True)

    def _saved_models(self, site: str) -> dict[str, Served]:
        folder = self.home.path / "cache" / site
        try:
            saved = json.loads((folder / "models.json").read_text())
            stamps = {target: Stamp(*stamp) for target, stamp in saved.items()}
            return {
                target: Served(load_model(folder / _folder_name(target, stamp)), stamp)
                for target, stamp in stamps.items()
            }
        except Exception:  # Missing or damaged: the registry has the originals.
            for manifest in folder.glob("*/model.json"):
                manifest.unlink()
            return {}

    def _from_disk(self, site: str) -> SiteState | None:
        try:
            history = History(job_table(pd.read_parquet(self.home.path / "cache" / site / "jobs.parquet")))
        except (OSError, ValueError):
            return None
        return SiteState(None, history, {"runtime": _fallback(history)} | self._saved_models(site))


def _folder_name(target: str, stamp: Stamp) -> str:
    return f"{target}.{stamp.number}.{stamp.registered_milliseconds}"


def _fallback(history: History) -> Served:
    model = LastTwo(RUNTIME)
    model.fit(history.examples(RUNTIME, np.inf, model.refit_schedule.window), history)
    return Served(model, None)


def _cause(error: Exception) -> str:
    return (str(error).strip() or repr(error)).splitlines()[0]
