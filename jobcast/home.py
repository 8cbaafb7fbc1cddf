"""The folder that holds all of jobcast's state."""

import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path
from pydantic import ValidationError

from jobcast.errors import InputError, JobcastError
from jobcast.settings import Settings, load_settings
from jobcast.settings.forecast import Cluster
from jobcast.text import read_text

_SITE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class Home:
    """`path`, or else `JOBCAST_HOME`, or else the user's data folder. Only its owner can read a new one."""

    def __init__(self, path: str | Path | None = None) -> None:
        self.path = Path(path or os.environ.get("JOBCAST_HOME") or user_data_path("jobcast")).absolute()
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if {entry.name for entry in self.path.iterdir()} <= {"jobcast.toml"}:
                with suppress(PermissionError):  # Not ours to change; `jobcast doctor` says so.
                    self.path.chmod(0o700)
        except OSError as error:
            raise JobcastError(
                f"Cannot use {self.path} ({error.strerror}). Set JOBCAST_HOME to a folder that you can write."
            ) from None
        self.settings: Settings = load_settings(self.path / "jobcast.toml")
        try:
            for site in self.settings.sites:
                checked_site_name(site)
        except JobcastError as error:
            raise InputError(str(self.path / "jobcast.toml"), str(error)) from None

    @property
    def database_url(self) -> str:
        given = os.environ.get("JOBCAST_DATABASE_URL") or self.settings.database_url
        return given or f"sqlite:///{self.path / 'jobcast.db'}"

    def folder(self, *names: str) -> Path:
        folder = self.path.joinpath(*names)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def scheduler_cluster(self, site: str) -> Cluster | None:
        """The cluster as the site's scheduler described it at the last poll."""
        path = self.path / "sites" / site / "cluster.json"
        try:
            return Cluster.model_validate_json(read_text(path))
        except FileNotFoundError:
            return None
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(
                str(path), f"{'.'.join(map(str, fault['loc'])) or 'not a cluster'}: {fault['msg']}"
            ) from None

    def password(self) -> str:
        """The operator's own, made on first use. It opens the dashboards, and every site of the service."""
        path = self.path / "password"
        if not path.exists():
            # Linked into place, so that of two processes that make one, both read the same.
            with tempfile.NamedTemporaryFile("w", dir=self.path) as draft, suppress(FileExistsError):
                print(secrets.token_urlsafe(24), file=draft, flush=True)
                path.hardlink_to(draft.name)
        return path.read_text().strip()


def checked_site_name(name: str) -> str:
    """A site's name goes into paths, addresses and model names, so it is kept plain."""
    if not _SITE_NAME.fullmatch(name):
        raise JobcastError(f"{name!r} cannot name a site. Use up to 64 letters, digits, '-' and '_'.")
    return name
