"""Files that a killed command leaves in the home."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from jobcast.home import Home
from jobcast.store.waiting import log

# The name that `jobcast.files.replacing` gives a file while it is being written.
_DRAFT = re.compile(r"\.[0-9a-f]{8}-.+")
# An earlier release unpacked backups, and copied the store, into a folder of `tempfile`'s.
_OLD_SCRATCH = re.compile(r"tmp[a-z0-9_]{8}")
_OLD_CONTENTS = re.compile(r"(store|mlflow)\.db(-\w+)?|all\.dump|jobcast-backup\.json")
_NOTE = "draft"
_WITH_DRAFTS = (".", "run", "reports", "cache", "cache/*", "sites/*")


@contextmanager
def scratch_folder(home: Home, wait: bool = True) -> Iterator[Path]:
    """For one backup or restore at a time. What a killed one left is deleted first. Raises `Timeout` if not `wait`."""
    lock, scratch = FileLock(home.folder("locks") / "backup.lock"), home.path / "backup-scratch"
    try:
        lock.acquire(timeout=0)
    except Timeout:
        if not wait:
            raise
        log.warning("Waiting for a backup or restore to finish.")
        lock.acquire()
    try:
        _clear(scratch)
        for folder in home.path.iterdir():
            if _is_old_scratch(folder):
                shutil.rmtree(folder, ignore_errors=True)
        yield scratch
    finally:
        _clear(scratch)
        lock.release()


def note_draft(scratch: Path, draft: Path) -> None:
    """An archive's draft may lie anywhere, so the scratch folder says where."""
    if _DRAFT.fullmatch(draft.name):
        (scratch / _NOTE).symlink_to(draft)


def delete_drafts(home: Home, before: float, folders: Sequence[str] = _WITH_DRAFTS) -> int:
    """Those that were last written before `before`."""
    count = 0
    for folder in folders:
        for path in home.path.glob(f"{folder}/.*"):
            with suppress(FileNotFoundError):
                if _DRAFT.fullmatch(path.name) and path.is_file() and path.stat().st_mtime < before:
                    path.unlink()
                    count += 1
    return count


def delete_flow_failures(home: Home, before: float) -> int:
    """Prefect keeps the exception of each failed flow run in a file, and does not delete it with the run."""
    count = 0
    for path in home.path.glob("prefect/storage/*"):
        with suppress(FileNotFoundError):
            if path.is_file() and path.stat().st_mtime < before:
                path.unlink()
                count += 1
    return count


def _clear(scratch: Path) -> None:
    with suppress(OSError):
        if _DRAFT.fullmatch((draft := (scratch / _NOTE).readlink()).name):
            draft.unlink()
    shutil.rmtree(scratch, ignore_errors=True)


def _is_old_scratch(folder: Path) -> bool:
    if not (_OLD_SCRATCH.fullmatch(folder.name) and folder.is_dir()):
        return False
    names = {path.name for path in folder.iterdir()} - {"home"}
    return bool(names) and all(map(_OLD_CONTENTS.fullmatch, names))
