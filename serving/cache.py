"""A site's last good models and history on disk, for a restart while the store or the registry is down.

Each model and the history stand alone, so that one damaged file costs nothing else.
"""

import json
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import pandas as pd

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.files import replacing
from jobcast.home import Home, checked_site_name
from jobcast.jobs import job_table
from jobcast.models.families import load_model
from jobcast.models.registry.versions import Stamp
from jobcast.serving.answers import Served
from jobcast.serving.pickup import Pickup, bounded_history
from jobcast.store.database import open_database
from jobcast.store.history_cache import (
    CacheError,
    Columns,
    Mark,
    is_intact,
    read_history,
    read_mark,
    write_changes,
    write_history,
)
from jobcast.store.sites import removed_at_revision

HISTORY = "history.db"
# Where the first release kept the history.
RELEASED_HISTORY = "jobs.parquet"
# Writing a whole history takes seconds, so a full disk is not tried again at every refresh.
RETRY_SECONDS = 300


def cached_sites(home: Home) -> list[str]:
    return [folder.name for folder in (home.path / "cache").glob("*/") if _is_site_name(folder.name)]


def is_lost(home: Home, site: str) -> bool:
    """Of a site that the store lacks: whether it was served here, and nobody removed it."""
    return site in cached_sites(home) and not SiteCache(home, site).is_of_removed_site()


class SiteCache:
    def __init__(self, home: Home, site: str) -> None:
        self._home, self._site, self._folder = home, site, home.path / "cache" / site
        self._sound: set[str] = set()
        self._is_checked = False
        # Whether the history here may hold jobs that the store has removed.
        self.is_suspect = True
        self._failure: tuple[float, Exception] | None = None

    def is_of_removed_site(self) -> bool:
        """Of a site that the store lacks. A removal counts unless the history here is of a later site of that name."""
        removed = removed_at_revision(open_database(self._home), self._site)
        return removed is not None and removed >= (self.revision() or 0)

    def revision(self) -> int | None:
        mark = read_mark(self._folder / HISTORY)
        return mark.revision if mark else None

    def delete(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def models(self, check: Callable[[Served], None]) -> tuple[dict[str, Served], dict[str, Exception]]:
        """Those that load and pass `check`, and why the others do not."""
        models, errors = {}, {}
        for target, stamp in self._stamps().items():
            try:
                served = Served(load_model(self._folder / _folder_name(target, stamp)), stamp)
                check(served)
            except Exception as error:  # A damaged file can fail in any way.
                errors[target] = error
            else:
                models[target] = served
                self._sound.add(_folder_name(target, stamp))
        return models, errors

    def keep_models(self, models: Mapping[str, Served]) -> None:
        """A saved model is deleted only once another has taken its place."""
        saved = self._stamps()
        stamps = {target: served.stamp for target, served in models.items() if served.stamp}
        unsaved = [target for target, stamp in stamps.items() if not self._holds(target, stamp)]
        if not unsaved and stamps.items() <= saved.items():
            return
        for target in unsaved:
            folder = self._folder / _folder_name(target, stamps[target])
            models[target].model.save(folder)
            self._sound.add(folder.name)
        with replacing(self._folder / "models.json") as path:
            path.write_text(json.dumps(saved | stamps))
        kept = {_folder_name(target, stamp) for target, stamp in (saved | stamps).items()}
        for folder in self._folder.glob("*/"):
            if folder.name not in kept:
                shutil.rmtree(folder, ignore_errors=True)

    def history(self) -> History | None:
        with suppress(Exception):  # A damaged file can fail in any way.
            mark, jobs = read_history(self._folder / HISTORY)
            return bounded_history(jobs, mark.most)
        with suppress(OSError, ValueError):
            return History(job_table(pd.read_parquet(self._folder / RELEASED_HISTORY)))
        return None

    def keep_history(
        self, history: History, mark: Mark, pickup: Pickup | None, is_safe: Callable[[int], bool]
    ) -> None:
        """Writes only `pickup` if it can. `is_safe` says that no job has been removed since a revision."""
        path = self._folder / HISTORY
        held = read_mark(path)
        if held == mark and (self._is_checked or is_intact(path)):
            self._is_checked = True
            return
        if held and pickup:
            with suppress(CacheError):
                if write_changes(path, pickup.since, mark, pickup.removed, _columns(pickup.added)):
                    return
        try:
            self._rewrite(path, mark, history)
            held, self._is_checked, self.is_suspect = mark, True, True
        finally:
            # An erased user must not stay here: not if the disk is full, nor if the erasure came while writing.
            if held and self.is_suspect and not is_safe(held.revision):
                self._delete_files(HISTORY)
            self.is_suspect = False

    def _rewrite(self, path: Path, mark: Mark, history: History) -> None:
        if self._failure and time.monotonic() < self._failure[0] + RETRY_SECONDS:
            raise self._failure[1].with_traceback(None)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            write_history(path, mark, _columns(history))
        except FileNotFoundError:
            raise  # Its draft was deleted, which the next refresh mends.
        except (OSError, CacheError) as error:
            self._failure = time.monotonic(), OSError(str(error))
            raise
        self._delete_files(RELEASED_HISTORY)
        self._delete_files(f"-{HISTORY}")

    def _delete_files(self, name: str) -> None:
        """With their drafts and journals."""
        for path in self._folder.glob(f"*{name}*"):
            path.unlink(missing_ok=True)

    def _holds(self, target: str, stamp: Stamp) -> bool:
        name = _folder_name(target, stamp)
        return name in self._sound and (self._folder / name).exists()

    def _stamps(self) -> dict[str, Stamp]:
        """If their list is damaged, the names of the folders tell."""
        with suppress(OSError, ValueError, TypeError, AttributeError):
            listed = json.loads((self._folder / "models.json").read_text())
            return {target: Stamp(*stamp) for target, stamp in listed.items()}
        stamps = {}
        for folder in sorted(self._folder.glob("*.*.*/"), key=lambda path: path.stat().st_mtime):
            with suppress(ValueError):
                target, number, registered = folder.name.split(".")
                stamps[target] = Stamp(int(number), int(registered))
        return stamps


def _folder_name(target: str, stamp: Stamp) -> str:
    return f"{target}.{stamp.number}.{stamp.registered_milliseconds}"


def _columns(history: History) -> Columns:
    return {name: history.column(name) for name in history.column_names}


def _is_site_name(name: str) -> bool:
    with suppress(JobcastError):
        return bool(checked_site_name(name))
    return False
