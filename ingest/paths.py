"""Turns what a user names (files, folders, globs, `-`) into open inputs."""

import glob
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from jobcast.errors import InputError
from jobcast.ingest.source import Source
from jobcast.settings.ingest import ReadSettings

STANDARD_INPUT = "-"


def matching(pattern: str | Path) -> list[Path]:
    """The path itself if it exists, so that a name with brackets is not taken for a glob."""
    path = Path(os.path.expanduser(pattern))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    if str(pattern) == STANDARD_INPUT or path.exists():
        return [path]
    return sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207 (absolute patterns)


def files_under(folder: Path) -> list[Path]:
    """Hidden files and folders are left out."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += (Path(parent, name) for name in names if not name.startswith("."))
    return sorted(path for path in found if path.is_file())


def shown(path: Path) -> str:
    """A file's name need not be valid text."""
    return "standard input" if str(path) == STANDARD_INPUT else os.fsencode(path).decode(errors="replace")


@contextmanager
def opened(path: Path, settings: ReadSettings, timezone: str | None = None) -> Iterator[Source]:
    """A pipe is first copied to a file with no name, since readers look at a beginning more than once."""
    name = shown(path)
    try:
        file = os.fdopen(os.dup(sys.stdin.fileno()), "rb") if str(path) == STANDARD_INPUT else path.open("rb")
    except OSError as error:
        raise InputError(name, error.strerror or "cannot be opened") from None
    with file, tempfile.TemporaryFile() as copy:
        if str(path) != STANDARD_INPUT and path.is_file():
            yield Source(name, file, settings, timezone)
        else:
            _copy(name, file, copy, settings.max_file_bytes)
            yield Source(name, copy, settings, timezone)


def _copy(name: str, stream: IO[bytes], copy: IO[bytes], most_bytes: int) -> None:
    while data := stream.read(2**20):
        copy.write(data)
        if copy.tell() > most_bytes:
            raise InputError(
                name, f"the input is longer than the limit of {most_bytes:,} bytes (ingest.max_file_bytes)"
            )
    copy.flush()
