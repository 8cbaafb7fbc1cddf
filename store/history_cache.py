"""A copy of the service's bounded history in a SQLite file of its own, which it reads while the store is down.

A change writes only its own jobs. The file has no write-ahead log, so it can be read on a full disk.
"""

import hashlib
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd

from jobcast.files import replacing
from jobcast.jobs import COLUMNS, SCRIPT_DTYPE, Rows, job_table

# An array for `id` and for each of the job table's columns. Unknown text is empty.
Columns = Mapping[str, npt.NDArray[Any]]
CacheError = sqlite3.Error

_NAMES = ", ".join(f'"{name}"' for name in COLUMNS)
_TABLES = f"""
CREATE TABLE mark (revision, most);
CREATE TABLE jobs (id INTEGER PRIMARY KEY, {_NAMES});
CREATE INDEX jobs_script ON jobs (script);
CREATE TABLE scripts (key TEXT PRIMARY KEY, text);
"""
# Few enough that no step keeps other threads waiting.
_JOBS_AT_ONCE = 2_000


class Mark(NamedTuple):
    """Which history a file holds: the site's revision, and the bound."""

    revision: int
    most: int


def read_mark(path: Path) -> Mark | None:
    """None if the file is missing or damaged."""
    try:
        with _opened(path) as file:
            return _mark(file)
    except (CacheError, TypeError):
        return None


def is_intact(path: Path) -> bool:
    """Reads the whole file."""
    try:
        with _opened(path) as file:
            return bool(file.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))
    except CacheError:
        return False


def read_history(path: Path) -> tuple[Mark, pd.DataFrame]:
    """The jobs have their `id`, and share each distinct script."""
    with _opened(path) as file:
        file.execute("BEGIN")
        texts = dict(file.execute("SELECT key, text FROM scripts"))
        parts = [
            job_table(part).assign(id=part["id"].astype(np.int64))
            for part in pd.read_sql("SELECT * FROM jobs", file, chunksize=_JOBS_AT_ONCE)
        ]
        jobs = pd.concat(parts, ignore_index=True)
        scripts = pd.array([texts.get(key) for key in jobs["script"].tolist()], dtype=SCRIPT_DTYPE)
        return _mark(file), jobs.assign(script=scripts)


def write_history(path: Path, mark: Mark, jobs: Columns) -> None:
    with replacing(path) as draft:
        with _opened(draft) as file:
            file.executescript(f"PRAGMA journal_mode=OFF; {_TABLES}")
            file.execute("INSERT INTO mark VALUES (?, ?)", mark)
            _insert(file, jobs)
        # SQLite would apply the journal that a killed writer left to the new file.
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)


def write_changes(path: Path, since: int, mark: Mark, removed: Rows, added: Columns) -> bool:
    """Applies what changed after the revision `since`. Returns false if the file needs more than that.

    Several services may share a home, so the file can be ahead of `since`.
    """
    with _opened(path) as file:
        file.execute("BEGIN IMMEDIATE")
        held = _mark(file)
        if held.most != mark.most or held.revision < since or _lacks_columns(file):
            return False
        if held.revision < mark.revision:
            ids = [(each,) for each in np.union1d(removed, added["id"]).tolist()]
            keys = {key for own in ids for key in file.execute("SELECT script FROM jobs WHERE id = ?", own)}
            file.executemany("DELETE FROM jobs WHERE id = ?", ids)
            _insert(file, added)
            unused = "NOT EXISTS (SELECT 1 FROM jobs WHERE script = scripts.key)"
            file.executemany(f"DELETE FROM scripts WHERE key = ? AND {unused}", keys)
            file.execute("UPDATE mark SET revision = ?", (mark.revision,))
        return True


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction. It never makes the file."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)) as file, file:
        file.execute("PRAGMA secure_delete=ON")
        yield file


def _mark(file: sqlite3.Connection) -> Mark:
    return Mark(*file.execute("SELECT revision, most FROM mark").fetchone())


def _lacks_columns(file: sqlite3.Connection) -> bool:
    """As a file does that an earlier release wrote."""
    return not {name for name, *_ in file.execute("SELECT * FROM jobs LIMIT 0").description} >= set(COLUMNS)


def _insert(file: sqlite3.Connection, jobs: Columns) -> None:
    keys = {"": ""}
    for first in range(0, len(jobs["id"]), _JOBS_AT_ONCE):
        values = {name: jobs[name][first : first + _JOBS_AT_ONCE].tolist() for name in ("id", *COLUMNS)}
        new = {text: _key(text) for text in dict.fromkeys(values["script"]) if text not in keys}
        file.executemany("INSERT OR IGNORE INTO scripts (text, key) VALUES (?, ?)", new.items())
        keys |= new
        values["script"] = [keys[text] for text in values["script"]]
        marks = ", ".join("?" * len(values))
        file.executemany(
            f"INSERT INTO jobs (id, {_NAMES}) VALUES ({marks})", zip(*values.values(), strict=True)
        )


def _key(script: str) -> str:
    return hashlib.blake2b(script.encode(), digest_size=16).hexdigest()
