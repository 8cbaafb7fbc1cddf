"""What MLflow knows of the served models. It is read in the background, and never for a request."""

import threading
import time
from dataclasses import dataclass

from jobcast.models.families import baselines_of
from jobcast.models.registry.tracking import Run
from jobcast.models.registry.versions import Registry, Stamp
from jobcast.reports.models import Pedigree
from jobcast.serving.champions import Champions, cause, log
from jobcast.serving.priority import giving_way
from jobcast.targets import TARGETS

# A champion can be held or released with no change of version.
KEPT_SECONDS, RETRY_SECONDS = 900, 60
# After this long a reading goes on by itself, so that an MLflow that hangs holds up no other page.
_PATIENCE_SECONDS = 5

_Key = tuple[str, Stamp]


@dataclass(frozen=True)
class Reading:
    """`asked` are the targets and versions that were served. Those that are not in `found` could not be read."""

    asked: frozenset[_Key]
    found: dict[_Key, Pedigree]
    experiment: str | None
    due: float


class Pedigrees:
    def __init__(self, champions: Champions) -> None:
        self._champions = champions
        self._readings: dict[str, Reading] = {}
        self._readers: dict[str, threading.Thread] = {}

    def latest(self, site: str) -> Reading:
        return self._readings.get(site) or Reading(frozenset(), {}, None, 0)

    def refresh(self, site: str) -> None:
        models, last = self._champions.state(site).models, self.latest(site)
        asked = frozenset((target, served.stamp) for target, served in models.items() if served.stamp)
        is_current = asked == last.asked and time.monotonic() < last.due
        if not asked or is_current or (site in self._readers and self._readers[site].is_alive()):
            return
        self._readers[site] = threading.Thread(target=self._read, args=(site, asked), daemon=True)
        self._readers[site].start()
        self._readers[site].join(_PATIENCE_SECONDS)

    def _read(self, site: str, asked: frozenset[_Key]) -> None:
        last, kept_seconds = self.latest(site), KEPT_SECONDS
        found, experiment = {key: each for key, each in last.found.items() if key in asked}, last.experiment
        fault = None
        with giving_way():
            for target, stamp in asked:
                try:
                    registry = Registry(self._champions.home, site)
                    found[target, stamp] = _pedigree(registry, target, stamp.number)
                    experiment = registry.tracking.experiment_id()
                except Exception as error:  # What was read before is still shown.
                    fault, kept_seconds = cause(error), RETRY_SECONDS
        if fault and asked != last.asked:
            log.warning("%s: the models' scores could not be read: %s", site, fault)
        self._readings[site] = Reading(asked, found, experiment, time.monotonic() + kept_seconds)


def _pedigree(registry: Registry, target: str, number: int) -> Pedigree:
    """A version that was chosen by hand met no baseline. Its family's scores are then those of the latest contest."""
    version, tracking = registry.version(target, number), registry.tracking
    own = tracking.run(version.run_id)

    def scores(runs: list[Run]) -> dict[str, dict[str, float]] | None:
        found = {run.tags["model"]: run.scores for run in runs if "model" in run.tags}
        return found if found.keys() >= {version.family, *baselines_of(TARGETS[target])} else None

    rivals = tracking.runs(target=target, training=own.tags["training"]) if "training" in own.tags else []
    found = scores(rivals) or scores(tracking.latest_contest(target)) or {version.family: own.scores}
    return Pedigree(version.created, registry.promoted_at(target), registry.is_held(target), found)
