"""What the service answers from: each site's champions and history, kept fresh, and kept when all else fails.

A request reads one unchanging `SiteState`. A refresh builds and tests the next one beside it, then swaps, so
no request is dropped. The last good state is also on disk, for a restart while the database or registry is down.
"""

import logging
import threading
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import numpy as np

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.home import Home, checked_site_name
from jobcast.models.baselines import LastTwo
from jobcast.models.contract import check_answers
from jobcast.models.registry.tracking import explained
from jobcast.models.registry.versions import Registry
from jobcast.serving.answers import Served, answer
from jobcast.serving.cache import SiteCache, is_lost
from jobcast.serving.partitions import largest_jobs
from jobcast.serving.past import PastHistories, serves
from jobcast.serving.pickup import Pickup, bounded_history, pick_up, sharing_scripts
from jobcast.serving.priority import giving_way
from jobcast.serving.schemas import PredictRequest
from jobcast.serving.stamps import ChampionStamps
from jobcast.store.database import Database, open_database
from jobcast.store.history import changed_since, load_history
from jobcast.store.history_cache import CacheError, Mark
from jobcast.store.sites import SiteInfo, find_site, removed_at_revision
from jobcast.targets import RUNTIME

log = logging.getLogger("jobcast.service")

_TRIAL_JOB = {"script": "#!/bin/sh\n#SBATCH --time=1 --mem=1G\ntrue\n"}


class NotFoundError(JobcastError):
    """What a request names is not there."""


@dataclass(frozen=True)
class SiteState:
    """`info` is None for a state read from disk. `faults` say what the last refresh could not do."""

    info: SiteInfo | None
    history: History
    models: dict[str, Served]
    faults: dict[str, str] = field(default_factory=dict)

    @property
    def revision(self) -> int:
        return self.info.revision if self.info else 0


class Champions:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.states: dict[str, SiteState] = {}
        self._stamps: dict[str, ChampionStamps] = {}
        self._caches: dict[str, SiteCache] = {}
        self._past_models: dict[str, dict[str, Served]] = {}
        self._past_histories = PastHistories(home)
        self._refreshing: defaultdict[str, threading.RLock] = defaultdict(threading.RLock)

    def state(self, site: str) -> SiteState:
        return self.states.get(site) or self._first_state(site)

    def at_hand(self, request: PredictRequest) -> SiteState | None:
        """What `state_for` would give, if it has nothing to load."""
        state = self.states.get(request.site)
        is_enough = state and request.models_as_of is None and serves(state.history, request.as_of)
        return state if is_enough else None

    def state_for(self, request: PredictRequest, is_rationed: bool = False) -> SiteState:
        """With the models of the request's `models_as_of`, and the history of its `as_of`."""
        site, state = request.site, self.state(request.site)
        if request.models_as_of is not None:
            # They are asked for just after their training, so the history must not be stale.
            state = replace(self.refresh(site), models=self._models_as_of(site, request.models_as_of))
        if request.as_of is None or serves(state.history, request.as_of):
            return state
        is_forecast = request.models_as_of is not None
        past = self._past_histories.at(
            site, request.as_of, state.revision, state.history, is_forecast, is_rationed
        )
        return replace(state, history=past)

    def refresh(self, site: str) -> SiteState:
        with self._refreshing[site]:
            old = self.states.get(site)
            try:
                state = self._fresh(site, old)
            except NotFoundError:
                self._forget(site)
                raise
            except Exception as error:  # Whatever failed, the last good state goes on answering.
                last = self.states.get(site) or self._from_disk(site)
                if last is None:
                    raise JobcastError(
                        f"{site} cannot be loaded, and has not been served before: {cause(error)}"
                    ) from error
                state = replace(last, faults={"store": cause(error)})
            for part, fault in state.faults.items():
                if old is None or old.faults.get(part) != fault:
                    log.warning("%s, %s: %s", site, part, fault)
            self.states[site] = state
            self._past_histories.tidy(site, state.revision)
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
            self._caches.pop(site, None)
            raise

    def _fresh(self, site: str, old: SiteState | None) -> SiteState:
        engine = open_database(self.home)
        info = self._info(engine, site)
        if (old is None or old.info != info) and self._was_replaced(engine, site, old):
            self._forget(site)
            old = None
        info, history, pickup = self._history(engine, info, old)
        models = dict(old.models) if old else self._saved_models(site, history)
        is_new = old is None or history is not old.history
        if "runtime" not in models or (is_new and models["runtime"].version is None):
            models["runtime"] = _fallback(history)
        if is_new and pickup is None:
            self._cache(site).is_suspect = True
            with giving_way() if old else nullcontext():
                state = self._warmed(site, SiteState(info, history, dict(models)))
            history = state.history
            # A registry that hangs must not hold back saved champions, or keep an erased user's jobs in use.
            if old or models["runtime"].stamp:
                self.states[site] = state
        faults = self._save_history(engine, info, history, pickup)
        before = dict(models)
        try:
            faults |= self._follow_registry(site, models, history)
        except Exception as error:
            faults["registry"] = cause(error)
        try:
            self._cache(site).keep_models(models)
        except OSError as error:
            faults["disk"] = cause(error)
        state = SiteState(info, history, models, faults)
        return state if models == before else self._warmed(site, state)

    def _info(self, engine: Database, site: str) -> SiteInfo:
        with engine.connect() as connection:
            info = find_site(connection, site)
        if info is not None:
            return info
        if is_lost(self.home, site):
            raise JobcastError(
                "the store has lost this site. Restore a backup, or ingest its logs again. "
                f"To stop serving it, delete the folder cache/{site} in the home."
            )
        raise NotFoundError(f"There is no site {site!r}.")

    def _was_replaced(self, engine: Database, site: str, old: SiteState | None) -> bool:
        """Whether what is held here is of a site of the same name that has been removed since."""
        held = old.revision if old and old.info else self._cache(site).revision()
        return held is not None and held <= (removed_at_revision(engine, site) or -1)

    def _forget(self, site: str) -> None:
        self._cache(site).delete()
        self._past_histories.tidy(site, None)
        for held in self.states, self._past_models, self._caches:
            held.pop(site, None)

    def _history(
        self, engine: Database, info: SiteInfo, old: SiteState | None
    ) -> tuple[SiteInfo, History, Pickup | None]:
        """An ingest may come between the two readings, so the info gets the revision of the history."""
        if old and old.info and old.revision == info.revision:
            return info, old.history, None
        most = self.home.settings.site(info.name).history_jobs
        update = changed_since(engine, info.name, old.revision, most) if old and old.info else None
        if old and update and (pickup := pick_up(old.history, old.revision, update, most)):
            return replace(info, revision=update.revision), pickup.history, pickup
        with giving_way() if old else nullcontext():
            update = load_history(engine, info.name, most)
            jobs = sharing_scripts(update.jobs, old.history) if old else update.jobs
            return replace(info, revision=update.revision), bounded_history(jobs, most), None

    def _warmed(self, site: str, state: SiteState) -> SiteState:
        """Builds and compiles all that a request or a pick-up needs. Updated histories inherit it."""
        history = state.history
        for served in state.models.values():
            check_answers(served.model, history)
        trial = {"site": site, "jobs": [_TRIAL_JOB], "read_directives": True}
        answer(self.home, PredictRequest.model_validate(trial), state.models, history, state.info)
        largest_jobs(history)
        everything, nothing = np.full(len(history), True), History(history.table_of(slice(0)))
        return replace(state, history=history.updated(everything, nothing, history.is_whole))

    def _follow_registry(self, site: str, models: dict[str, Served], history: History) -> dict[str, str]:
        """Replaces those of `models` whose champion has changed and works; returns why the others do not."""
        registry = self._registry(site)
        stamps = self._stamps[site].current()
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
                faults[target] = f"version {stamp.number} does not work: {cause(error)}"
        return faults

    def _models_as_of(self, site: str, moment: float) -> dict[str, Served]:
        with explained():
            registry, last = self._registry(site), self._past_models.get(site, {})
            models = {
                target: last[target]
                if target in last and last[target].stamp == stamp
                else Served(registry.load(version), stamp)
                for target, (version, stamp) in registry.as_of(moment).items()
            }
        if not models:
            raise NotFoundError(
                f"{site} has no models as of that moment. A forecast of that moment trains them."
            )
        self._past_models[site] = models
        return models

    def _registry(self, site: str) -> Registry:
        if site not in self._stamps:
            self._stamps[site] = ChampionStamps(self.home, Registry(self.home, site))
        return self._stamps[site].registry

    def _cache(self, site: str) -> SiteCache:
        return self._caches.setdefault(site, SiteCache(self.home, site))

    def _save_history(
        self, engine: Database, info: SiteInfo, history: History, pickup: Pickup | None
    ) -> dict[str, str]:
        mark = Mark(info.revision, self.home.settings.site(info.name).history_jobs)

        def is_safe(revision: int) -> bool:
            return changed_since(engine, info.name, revision, mark.most) is not None

        try:
            self._cache(info.name).keep_history(history, mark, pickup, is_safe)
        except (OSError, CacheError) as error:
            return {"disk": cause(error)}
        return {}

    def _saved_models(self, site: str, history: History) -> dict[str, Served]:
        models, errors = self._cache(site).models(lambda served: check_answers(served.model, history))
        for target, error in errors.items():
            log.warning("%s, %s: the model in the cache does not work: %s", site, target, cause(error))
        return models

    def _from_disk(self, site: str) -> SiteState | None:
        if (history := self._cache(site).history()) is None:
            return None
        models = {"runtime": _fallback(history)} | self._saved_models(site, history)
        return self._warmed(site, SiteState(None, history, models))


def _fallback(history: History) -> Served:
    model = LastTwo(RUNTIME)
    model.fit(history.examples(RUNTIME, np.inf, model.refit_schedule.window), history)
    return Served(model, None)


def cause(error: Exception) -> str:
    return (str(error).strip() or repr(error)).splitlines()[0]
