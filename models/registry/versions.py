"""MLflow's model registry: a registered model for each site and target, whose `champion` alias is served.

Models of past moments have registered models of their own, so that none looks like a newer version of the champion.
"""

import copy
import json
import tempfile
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from mlflow.exceptions import MlflowException

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.models.contract import Model
from jobcast.models.families import load_model
from jobcast.models.registry import descriptions
from jobcast.models.registry.tracking import MODEL, Tracking
from jobcast.units import iso

CHAMPION = "champion"
KEPT_LINEAGE = 50
_PAST_PREFIX = "past-"
_STANDING_TAG = "jobcast.standing"


def past_alias(moment: float) -> str:
    """The alias of the models that were trained on nothing later than `moment`."""
    return f"as-of-{moment:.0f}"


@dataclass(frozen=True)
class Version:
    """`known_until` is the latest moment of the data that it was trained on.

    `abandoned` says that the training that registered it did not come to its end.
    """

    target: str
    number: int
    family: str
    run_id: str
    created: float
    known_until: float
    fingerprint: str
    reason: str
    past: bool = False
    abandoned: bool = False


class Stamp(NamedTuple):
    """Tells versions apart for good: a site that is removed and added again numbers its own from 1 again."""

    number: int
    registered_milliseconds: int


@dataclass(frozen=True)
class _Standing:
    """Past champions, latest last, and whether a person chose the present one.

    `moving_to` is written before the alias moves, so that a promotion killed half-way is not mistaken for a
    move made by hand in the MLflow UI.
    """

    lineage: tuple[int, ...] = ()
    held: bool = False
    moving_to: int | None = None
    since: float | None = None


class Registry:
    def __init__(self, home: Home, site: str) -> None:
        self.tracking = Tracking(home, site)
        self.site, self._client, self._is_past = site, self.tracking.client, False

    @property
    def past(self) -> Self:
        """The site's registry of models of past moments."""
        past = copy.copy(self)
        past._is_past = True
        return past

    def register(
        self, model: Model, run_id: str, known_until: float, fingerprint: str, reason: str
    ) -> Version:
        from jobcast.models.registry.packing import pack

        target, name = model.target, self._name(model.target.name)
        with tempfile.TemporaryDirectory() as folder:
            pack(model, Path(folder, "packed"))
            self._client.log_artifacts(run_id, str(Path(folder, "packed")), MODEL)
        registered = self._registered(target.name) or self._client.create_registered_model(
            name, {self._site_tag: self.site, "target": target.name}
        )
        if not registered.description:
            self._client.update_registered_model(
                name, descriptions.of_model(self.site, target, self._is_past)
            )
        source = f"{self._client.get_run(run_id).info.artifact_uri}/{MODEL}"
        tags = {"family": model.name, "known_until": repr(known_until), "fingerprint": fingerprint}
        text = descriptions.of_version(model.name, target, iso(round(known_until)), reason)
        return _version(
            self._client.create_model_version(
                name, source, run_id, tags | {"reason": reason}, description=text
            )
        )

    def aliases(self) -> dict[str, dict[str, int]]:
        """For each target that has a registered model, its aliases and their versions."""
        return {model.tags["target"]: _aliases(model) for model in self._all_registered()}

    def stamps(self, alias: str) -> dict[str, Stamp]:
        """What `alias` points at for each target, in one query."""
        return {
            model.tags["target"]: Stamp(_aliases(model)[alias], model.creation_timestamp)
            for model in self._all_registered()
            if alias in model.aliases
        }

    def as_of(self, moment: float) -> dict[str, tuple[Version, Stamp]]:
        """Each target's model of a past moment. An earlier release kept those among the champion's versions."""
        return {
            target: (registry.version(target, stamp.number), stamp)
            for registry in (self, self.past)
            for target, stamp in registry.stamps(past_alias(moment)).items()
        }

    def _all_registered(self) -> list[Any]:
        return list(self._client.search_registered_models(f"tags.{self._site_tag} = '{self.site}'"))

    @property
    def _site_tag(self) -> str:
        return "past_of_site" if self._is_past else "site"

    def version(self, target: str, number: int) -> Version:
        try:
            return _version(self._client.get_model_version(self._name(target), str(number)))
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
        raise JobcastError(
            f"{self.site} has no version {number} for {target}. See `jobcast models list --site {self.site}`."
        )

    def versions(self, target: str) -> list[Version]:
        """Latest first."""
        found = self._client.search_model_versions(f"name = '{self._name(target)}'")
        return sorted(map(_version, found), key=lambda version: -version.number)

    def champion(self, target: str) -> Version | None:
        number = _aliases(self._registered(target)).get(CHAMPION)
        return None if number is None else self.version(target, number)

    def load(self, version: Version) -> Model:
        """Reads the model's own files. The code that MLflow keeps beside them is never run here."""
        with tempfile.TemporaryDirectory() as folder:
            files = self._client.download_artifacts(version.run_id, f"{MODEL}/artifacts/model", folder)
            return load_model(Path(files))

    def set_alias(self, version: Version, alias: str) -> None:
        self._client.set_registered_model_alias(self._name_of(version), alias, str(version.number))

    def promote(self, version: Version, hold: bool = False) -> None:
        standing = self._standing(version.target)
        self._promote(version, standing, standing.lineage, hold)

    def predecessor(self, target: str) -> Version:
        kept = {version.number: version for version in self.versions(target)}
        earlier = [kept[number] for number in self.lineage(target)[:-1] if number in kept]
        if not earlier:
            raise JobcastError(f"{self.site} has no earlier champion for {target} to go back to.")
        return earlier[-1]

    def roll_back(self, predecessor: Version) -> None:
        """Holds it, and drops what came after it from the lineage, so that another rollback goes further back."""
        standing = self._standing(predecessor.target)
        earlier = standing.lineage[:-1]
        place = max(place for place, number in enumerate(earlier) if number == predecessor.number)
        self._promote(predecessor, standing, earlier[:place], hold=True)

    def is_held(self, target: str) -> bool:
        return self._standing(target).held

    def promoted_at(self, target: str) -> float | None:
        """None if the champion was chosen in the MLflow UI, or by an earlier release."""
        return self._standing(target).since

    def release(self, target: str) -> None:
        self._record(target, replace(self._standing(target), held=False))

    def lineage(self, target: str) -> tuple[int, ...]:
        return self._standing(target).lineage

    def delete(self, version: Version) -> None:
        """With any alias that points at it."""
        self._client.delete_model_version(self._name_of(version), str(version.number))

    def delete_if_empty(self, target: str) -> None:
        if self._registered(target) and not self.versions(target):
            self._client.delete_registered_model(self._name(target))

    def mark_abandoned(self, version: Version, abandoned: bool) -> None:
        if abandoned:
            self._client.set_model_version_tag(
                self._name_of(version), str(version.number), "abandoned", "yes"
            )
        else:
            self._client.delete_model_version_tag(self._name_of(version), str(version.number), "abandoned")

    def delete_all(self) -> None:
        for registry in self, self.past:
            for target in registry.aliases():
                self._client.delete_registered_model(registry._name(target))
        for run in self.tracking.runs():
            self.tracking.delete(run.id)

    def _name(self, target: str) -> str:
        return f"{self.site}.{_PAST_PREFIX if self._is_past else ''}{target}"

    def _name_of(self, version: Version) -> str:
        return (self.past if version.past else self)._name(version.target)

    def _registered(self, target: str) -> Any:
        try:
            return self._client.get_registered_model(self._name(target))
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
        return None

    def _standing(self, target: str) -> _Standing:
        model = self._registered(target)
        recorded = json.loads(model.tags.get(_STANDING_TAG, "{}")) if model else {}
        lineage, champion = tuple(recorded.get("lineage", ())), _aliases(model).get(CHAMPION)
        if champion is None or lineage[-1:] == (champion,):
            return _Standing(lineage, champion is not None and recorded["held"], since=recorded.get("since"))
        return _Standing((*lineage, champion), held=champion != recorded.get("moving_to"))

    def _promote(self, version: Version, before: _Standing, lineage: tuple[int, ...], hold: bool) -> None:
        self._record(version.target, replace(before, moving_to=None if hold else version.number))
        self.set_alias(version, CHAMPION)
        if lineage[-1:] != (version.number,):
            lineage = (*lineage, version.number)
        self._record(version.target, _Standing(lineage[-KEPT_LINEAGE:], hold, since=time.time()))

    def _record(self, target: str, standing: _Standing) -> None:
        self._client.set_registered_model_tag(self._name(target), _STANDING_TAG, json.dumps(asdict(standing)))


def _aliases(model: Any) -> dict[str, int]:
    return {alias: int(number) for alias, number in model.aliases.items()} if model else {}


def _version(found: Any) -> Version:
    name = found.name.rpartition(".")[2]
    return Version(
        target=name.removeprefix(_PAST_PREFIX),
        number=int(found.version),
        family=found.tags.get("family", "unknown"),
        run_id=found.run_id,
        created=found.creation_timestamp / 1000,
        known_until=float(found.tags.get("known_until", 0)),
        fingerprint=found.tags.get("fingerprint", ""),
        reason=found.tags.get("reason", found.description or ""),
        past=name.startswith(_PAST_PREFIX),
        abandoned="abandoned" in found.tags,
    )
