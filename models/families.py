"""The model families by name. Each is imported when it is first wanted, since their libraries are slow."""

import json
from importlib import import_module
from pathlib import Path

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.models.contract import FORMAT_VERSION, MANIFEST, Model
from jobcast.targets import MIN_JOBS, WAIT, Target, target_named

FAMILIES = {
    "request": "baselines:Request",
    "last2": "baselines:LastTwo",
    "rf": "forest:Forest",
    "svm": "svm.model:Svm",
    "cnn2d": "networks.model:Cnn2d",
    "cnn1d": "networks.model:Cnn1d",
    "mlp": "networks.model:Mlp",
    "precedent": "precedent.model:Precedent",
    "no_wait": "baselines:NoWait",
    "last_wait": "baselines:LastWait",
    "queue_state": "queue_state.model:QueueState",
}
BASELINES = ("request", "last2")
WAIT_BASELINES = ("no_wait", "last_wait")
WAIT_FAMILIES = (*WAIT_BASELINES, "queue_state")
NETWORKS = ("cnn2d", "cnn1d", "mlp")


def family_named(name: str) -> type[Model]:
    if name not in FAMILIES:
        raise JobcastError(f"There is no model {name!r}. Choose from: {', '.join(FAMILIES)}.")
    module, attribute = FAMILIES[name].split(":")
    family: type[Model] = getattr(import_module(f"jobcast.models.{module}"), attribute)
    return family


def baselines_of(target: Target) -> tuple[str, ...]:
    return WAIT_BASELINES if target is WAIT else BASELINES


def families_of(target: Target) -> list[str]:
    """Waits have families of their own, which predict nothing else."""
    return [name for name in FAMILIES if (name in WAIT_FAMILIES) == (target is WAIT)]


def obstacle(name: str, target: Target, history: History) -> str | None:
    """Why a family does not apply to `target` at this site, or None if it does."""
    if name not in families_of(target):
        if target is WAIT:
            return f"does not predict waits. Choose from: {', '.join(families_of(WAIT))}"
        return "predicts only the target wait"
    if name == "svm" and not target.is_class:
        return "predicts only the class targets"
    if name in NETWORKS:
        scripts = int((history.jobs.script[history.finished(target)[0]] != "").sum())
        if scripts < MIN_JOBS:
            return f"reads job scripts, and needs {MIN_JOBS} finished jobs that have one; there are {scripts}"
    return None


def load_model(folder: Path) -> Model:
    manifest = json.loads((folder / MANIFEST).read_text())
    if manifest["format"] > FORMAT_VERSION:
        raise JobcastError(f"The model in {folder} was saved by a later jobcast. Upgrade this one.")
    model = family_named(manifest["family"])(
        target_named(manifest["target"]), manifest["seed"], manifest["options"]
    )
    model.restore(folder, manifest["state"])
    return model
