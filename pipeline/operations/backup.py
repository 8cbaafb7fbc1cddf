"""One archive of everything that a home holds, and a home made again from it."""

import json
import shutil
import tarfile
import tempfile
from contextlib import ExitStack
from pathlib import Path

from jobcast.errors import InputError
from jobcast.files import replacing
from jobcast.home import Home
from jobcast.models.registry.tracking import backend_url, connect
from jobcast.pipeline.training.train import registry_of
from jobcast.store.backup import check_is_empty, dump_databases, move_artifacts, restore_databases
from jobcast.store.database import database_url, open_database
from jobcast.store.sites import site_names

MANIFEST = "jobcast-backup.json"
_KEPT = ("jobcast.toml", "sites", "mlflow/artifacts")


def back_up(home: Home, archive: Path) -> None:
    """Safe while everything runs: the databases are copied as of one moment, and trainings wait meanwhile."""
    engine = open_database(home)
    with ExitStack() as stack:
        draft = stack.enter_context(replacing(archive))
        if draft.is_file():
            draft.chmod(0o600)
        connect(home)
        for site in site_names(engine):
            stack.enter_context(registry_of(home, site))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=home.path)))
        dump_databases(engine, None if home.settings.mlflow_url else _mlflow_file(home), scratch)
        manifest = {"format": 1, "database": engine.dialect.name, "artifacts": _artifacts_address(home)}
        (scratch / MANIFEST).write_text(json.dumps(manifest))
        with tarfile.open(draft, "w:gz", compresslevel=3) as tar:
            for path in scratch.iterdir():
                tar.add(path, path.name)
            for name in _KEPT:
                if (home.path / name).exists():
                    tar.add(home.path / name, f"home/{name}")


def restore(home: Home, archive: Path) -> list[str]:
    """Into a home with an empty database; a `jobcast.toml` that is already there stays. Returns the sites."""
    with tempfile.TemporaryDirectory(dir=home.path) as folder:
        scratch = Path(folder)
        try:
            with tarfile.open(archive) as tar:
                tar.extractall(scratch, filter="data")
            manifest = json.loads((scratch / MANIFEST).read_text())
        except (tarfile.TarError, EOFError, ValueError, FileNotFoundError) as error:
            if not archive.exists():
                raise
            raise InputError(str(archive), "it is not a whole archive of `jobcast backup`") from error
        saved = scratch / "home"
        settings_from = home if (home.path / "jobcast.toml").exists() else Home(saved)
        url = database_url(settings_from) if settings_from.settings.database_url else database_url(home)
        check_is_empty(url, manifest["database"], home)
        restore_databases(url, _mlflow_file(home), scratch)
        for name in _KEPT:
            if (saved / name).is_dir():
                shutil.copytree(saved / name, home.path / name, dirs_exist_ok=True)
            elif (saved / name).exists() and not (home.path / name).exists():
                shutil.copy(saved / name, home.path / name)
    home = Home(home.path)
    if not home.settings.mlflow_url:
        move_artifacts(backend_url(home), manifest["artifacts"], _artifacts_address(home))
    return site_names(open_database(home))


def _mlflow_file(home: Home) -> Path:
    return home.folder("mlflow") / "mlflow.db"


def _artifacts_address(home: Home) -> str:
    return (home.path / "mlflow" / "artifacts").as_uri() + "/"
