"""A full disk, in whichever library's words, becomes one message."""

import errno
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from jobcast.errors import InputError, JobcastError

_NO_ROOM = re.compile(r"No space left on device|Disk quota exceeded|database or disk is full")
# SQLite and PyTorch say no more than this, so it counts only if a disk is indeed all but full.
_FAILED_WRITE = re.compile(r"disk I/O error|unable to open database file|file write failed|unexpected pos")
_NEXT_TO_NOTHING_BYTES = 2**20


class DiskFull(JobcastError):
    """Its message says where."""


@contextmanager
def needing_room(*folders: Path, outcome: str = "Nothing was half written.") -> Iterator[None]:
    """`folders` are those that are written to, besides the home and the one for temporary files."""
    try:
        yield
    except DiskFull:
        raise
    except Exception as error:
        if full := _disk_full(error, folders, outcome):
            raise full from None
        raise


def _disk_full(error: BaseException, folders: Sequence[Path], outcome: str) -> DiskFull | None:
    # Imported only now, since help must not wait for them.
    from jobcast.home import home_path
    from jobcast.units import format_bytes

    causes = list(_causes(error))
    named = [
        Path(str(cause.filename)).parent for cause in causes if isinstance(cause, OSError) and cause.filename
    ]
    free = _free_bytes([home_path(), *folders, *named])
    # A message about a bad row quotes the row, which may say anything.
    texts = [str(cause) for cause in causes if not isinstance(cause, InputError)]
    if not (
        any(isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT) for cause in causes)
        or any(map(_NO_ROOM.search, texts))
        or (any(map(_FAILED_WRITE.search, texts)) and min(free.values(), default=0) < _NEXT_TO_NOTHING_BYTES)
    ):
        return None
    rooms = ", ".join(f"{format_bytes(room)} in {folder}" for folder, room in free.items())
    return DiskFull(
        f"A disk is full, or over its quota. {outcome} Make room, and run the command again. Free space: {rooms}."
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _free_bytes(folders: list[Path]) -> dict[Path, int]:
    """One folder for each disk, the fullest first."""
    with suppress(OSError):
        folders = [*folders, Path(tempfile.gettempdir())]
    disks: dict[int, tuple[int, Path]] = {}
    for folder in folders:
        with suppress(OSError):
            disks.setdefault(folder.stat().st_dev, (shutil.disk_usage(folder).free, folder.absolute()))
    return {folder: room for room, folder in sorted(disks.values())}
