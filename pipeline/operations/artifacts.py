"""MLflow finds a model's files by their absolute path, which a moved, copied or restored home must mend."""

from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from jobcast.home import Home
from jobcast.models.registry.tracking import backend_url, connect
from jobcast.store.companion_tables import artifact_addresses, move_artifacts

_FOLDER = "/mlflow/artifacts/"


def artifacts_address(home: Home) -> str:
    return home.path.as_uri() + _FOLDER


def other_homes(home: Home) -> dict[str, Path]:
    """Each address of artifacts that MLflow has and that is not this home's, with the home that it leads to."""
    if home.settings.mlflow_url:
        return {}
    connect(home)
    homes = {
        address.rpartition(_FOLDER)[0]
        for address in artifact_addresses(backend_url(home))
        if address.startswith("file:") and _FOLDER in address
    }
    paths = {address + _FOLDER: Path(url2pathname(urlsplit(address).path)) for address in sorted(homes)}
    return {address: path for address, path in paths.items() if path.resolve() != home.path.resolve()}


def relink(home: Home) -> None:
    for address in other_homes(home):
        move_artifacts(backend_url(home), address, artifacts_address(home))
