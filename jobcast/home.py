"""The folder that holds all of jobcast's state."""

import logging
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
_SHORTEST_PASSWORD = 8


class Home:
    """`path`, or else `JOBCAST_HOME`, or else the user's data folder. Only its owner can read a new one."""

    def __init__(self, path: str | Path | None = None) -> None:
        self.path = home_path(path)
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

    def cluster_path(self, site: str) -> Path:
        return self.path / "sites" / site / "cluster.json"

    def scheduler_cluster(self, site: str) -> Cluster | None:
        """The cluster as the site's scheduler described it at the last poll."""
        path = self.cluster_path(site)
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
        """The operator's own, made on first use. It opens the dashboards, and every site of the service.

        It is never empty or short: a file that holds no usable password is given a new one.
        """
        from filelock import FileLock

        path = self.path / "password"
        try:
            if password := _usable_password(path):
                return password
            # Under a lock, so that of two processes that make one, both get the same.
            with FileLock(self.folder("locks") / "password.lock"):
                return _usable_password(path) or _new_password(path)
        except OSError as error:
            raise JobcastError(
                f"Cannot read or make {path} ({error.strerror}). Check its owner, and that the disk has room."
            ) from None


def _usable_password(path: Path) -> str | None:
    try:
        text = read_text(path)
    except (FileNotFoundError, InputError):
        return None
    password = text.strip()
    return password if len(password) >= _SHORTEST_PASSWORD and password.isprintable() else None


def _new_password(path: Path) -> str:
    password, was_there = secrets.token_urlsafe(24), path.exists()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.touch(0o600)
        with draft.open("w") as file:
            print(password, file=file, flush=True)
            os.fsync(file.fileno())  # Or a power cut could leave the new name on an empty file.
        draft.replace(path)
    if was_there:
        logging.getLogger("jobcast").warning(
            "%s was empty, too short or damaged, so it has a new password.", path
        )
    return password


def home_path(given: str | Path | None = None) -> Path:
    return Path(given or os.environ.get("JOBCAST_HOME") or user_data_path("jobcast")).absolute()


def checked_site_name(name: str) -> str:
    """A site's name goes into paths, addresses and model names, so it is kept plain."""
    if not _SITE_NAME.fullmatch(name):
        raise JobcastError(f"{name!r} cannot name a site. Use up to 64 letters, digits, '-' and '_'.")
    return name
