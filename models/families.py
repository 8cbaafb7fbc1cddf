"""The model families by name. Each is imported when it is first wanted, since their libraries are slow."""

import json
from importlib import import_module
from pathlib import Path

from jobcast.errors import JobcastError
from jobcast.models.contract import FORMAT_VERSION, MANIFEST, Model
from jobcast.targets import target_named

FAMILIES = {
    "request": "baselines:Request",
    "last2": "baselines:LastTwo",
}
BASELINES = ("request", "last2")


def family_named(name: str) -> type[Model]:
    if name not in FAMILIES:
        raise JobcastError(f"There is no model {name!r}. Choose from: {', '.join(FAMILIES)}.")
    module, attribute = FAMILIES[name].split(":")
    family: type[Model] = getattr(import_module(f"jobcast.models.{module}"), attribute)
    return family


def load_model(folder: Path) -> Model:
    manifest = json.loads((folder / MANIFEST).read_text())
    if manifest["format"] > FORMAT_VERSION:
        raise JobcastError(f"The model in {folder} was saved by a later jobcast. Upgrade this one.")
    model = family_named(manifest["family"])(
        target_named(manifest["target"]), manifest["seed"], manifest["options"]
    )
    model.restore(folder, manifest["state"])
    return model
