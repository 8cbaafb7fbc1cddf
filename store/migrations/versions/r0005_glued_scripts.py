"""Cuts apart the scripts that were stored glued together, from `sacct -B` of Slurm 24.11 and later.

The first job got them all, with the headings between them, so it held other users' text. Each part goes to
the job in its heading, as part of the same ingest, so that undoing that ingest takes all the parts away.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import op

from jobcast.ingest.scripts.files import is_named_as_script
from jobcast.ingest.scripts.sacct import JOB, RULE, Section, sections
from jobcast.store.wiping import ask_for_wipe

revision = "0005"
down_revision = "0004"

# Where a script ended in a secret and no newline, the heading's first word was redacted with it.
_HEADING = re.compile(rf"(?:Batch|(?<=\[redacted\])) Script for {JOB} *$")
_SIGN = f"% Script for %\n{RULE}%"


def _table(name: str, columns: str) -> sa.TableClause:
    return sa.table(name, *map(sa.column, columns.split()))


_sites = _table("sites", "id revision")
_ingests = _table("ingests", "id file")
_scripts = _table("scripts", "site_id key text")
_records = _table("records", "site_id script")
_jobs = _table("jobs", "site_id job_id monitor_id array_id script")
_pages = _table("job_pages", "site_id")
_measurements = _table("measurements", "site_id ingest_id source monitor_id moment script")
_quarantine = _table("quarantine", "id text")


def upgrade() -> None:
    connection = op.get_bind()
    changed = [
        _Site(connection, site_id).mend() for site_id in connection.scalars(sa.select(_sites.c.id)).all()
    ]
    if _cut_quarantine(connection) or any(changed):
        ask_for_wipe(connection)


def _parts(text: str) -> list[Section]:
    """The first is the script of the job that holds `text`."""
    lines = f"Batch Script for 0\n{RULE}\n{text}".removesuffix("\n").split("\n")
    return list(sections(enumerate(lines), heading=_HEADING))


class _Site:
    def __init__(self, connection: sa.Connection, site_id: int) -> None:
        self._run, self._id = connection.execute, site_id
        self._first_parts: dict[str, str] = {}
        self._texts: dict[str, str] = {}
        # For each job in a heading: the keys of its texts (None for no script), and its moment in each ingest.
        self._claims: defaultdict[str, set[str | None]] = defaultdict(set)
        self._moments: defaultdict[str, dict[int, float]] = defaultdict(dict)

    def mend(self) -> bool:
        used = sa.select(_jobs.c.script).where(
            _jobs.c.site_id == self._id, _jobs.c.script.in_(self._signed())
        )
        of_jobs = set(self._run(used).scalars())
        for key, text, exports in self._suspects():
            first, *others = _parts(text)
            # Scripts that came before their jobs cannot be checked against them.
            if not others or (key in of_jobs and not any(map(self._may_be_its_jobs, others))):
                continue
            self._first_parts[key] = self._keep(first.script or "\n")
            for part in others:
                kept = self._keep(part.script) if part.script and not part.is_none else None
                self._claims[part.monitor_id].add(kept)
                self._moments[part.monitor_id].update(exports)
        if not self._first_parts:
            return False
        self._replace_glued()
        self._give_back()
        # Pages hold the old keys. The new revision makes the service load the jobs again.
        self._run(sa.delete(_pages).where(_pages.c.site_id == self._id))
        self._run(sa.update(_sites).where(_sites.c.id == self._id).values(revision=_sites.c.revision + 1))
        return True

    def _signed(self) -> sa.Select[Any]:
        return sa.select(_scripts.c.key).where(_scripts.c.site_id == self._id, _scripts.c.text.like(_SIGN))

    def _may_be_its_jobs(self, part: Section) -> bool:
        """A heading is only a script's own text if the site has no such job, or the job has another script."""
        own = sa.and_(_scripts.c.site_id == self._id, _scripts.c.key == _jobs.c.script)
        texts = sa.select(_scripts.c.text).select_from(_jobs.outerjoin(_scripts, own)).distinct()
        return any(
            text is None or (_parts(text)[0].script or "").strip() == (part.script or "").strip()
            for column in _jobs.c["job_id", "monitor_id", "array_id"]
            for text in self._run(texts.where(_jobs.c.site_id == self._id, column == part.monitor_id))
            .scalars()
            .all()
        )

    def _suspects(self) -> Iterator[tuple[str, str, dict[int, float]]]:
        """Each text that may be glued, with the ingests that brought it. They are large, so one is read at a time."""
        ours = _scripts.c.site_id == self._id
        keys = self._signed()
        exports: dict[str, dict[int, float]] = {key: {} for key in self._run(keys).scalars()}
        whole = set()
        brought = sa.select(
            _measurements.c.script, _ingests.c.id, _ingests.c.file, _measurements.c.moment
        ).where(
            _measurements.c.site_id == self._id,
            _measurements.c.ingest_id == _ingests.c.id,
            _measurements.c.script.in_(keys),
        )
        for key, ingest_id, file, moment in self._run(brought).all() if exports else ():
            # A file that is one job's script was never glued, whatever it holds.
            if is_named_as_script(Path(file)):
                whole.add(key)
            else:
                exports[key][ingest_id] = moment
        for key, own in exports.items():
            if own or key not in whole:
                yield (
                    key,
                    self._run(sa.select(_scripts.c.text).where(ours, _scripts.c.key == key)).scalar_one(),
                    own,
                )

    def _keep(self, text: str) -> str:
        key = hashlib.sha256(text.encode()).hexdigest()[:32]
        self._texts[key] = text
        return key

    def _replace_glued(self) -> None:
        glued = self._first_parts
        self._store(set(glued.values()))
        # No index has the key, so one statement for all the keys saves a scan for each.
        for table in (_measurements, _records, _jobs):
            for some in _in_runs(list(glued)):
                first_part = sa.case({key: glued[key] for key in some}, value=table.c.script)
                rows = sa.update(table).where(table.c.site_id == self._id, table.c.script.in_(some))
                self._run(rows.values(script=first_part))
        for some in _in_runs(list(glued)):
            self._run(sa.delete(_scripts).where(_scripts.c.site_id == self._id, _scripts.c.key.in_(some)))

    def _give_back(self) -> None:
        """A job about which the texts disagree gets none of them: one may be part of another user's script."""
        known = sa.select(*_measurements.c["monitor_id", "script"]).where(
            _measurements.c.site_id == self._id, _measurements.c.script.is_not(None)
        )
        for name, key in self._run(known):
            if name in self._claims:
                self._claims[name].add(key)
        agreed = {name: key for name, (key, *rest) in self._claims.items() if key and not rest}
        rows: list[dict[str, Any]] = [
            {"ingest_id": ingest_id, "monitor_id": name, "moment": moment, "script": key}
            for name, key in agreed.items()
            for ingest_id, moment in self._moments[name].items()
        ]
        if not rows:
            return
        self._store({row["script"] for row in rows})
        self._run(sa.insert(_measurements).values(site_id=self._id, source="scripts"), rows)
        named = [{"name": name, "key": agreed[name]} for name in {row["monitor_id"] for row in rows}]
        # The most specific id comes first, as when records are merged.
        for column in _jobs.c["job_id", "monitor_id", "array_id"]:
            without = sa.update(_jobs).where(
                _jobs.c.site_id == self._id, column == sa.bindparam("name"), _jobs.c.script.is_(None)
            )
            self._run(without.values(script=sa.bindparam("key")), named)

    def _store(self, keys: set[str]) -> None:
        present = self._run(sa.select(_scripts.c.key).where(_scripts.c.site_id == self._id)).scalars()
        if new := [{"key": key, "text": self._texts[key]} for key in keys.difference(present)]:
            self._run(sa.insert(_scripts).values(site_id=self._id), new)


def _in_runs(keys: list[str]) -> Iterator[list[str]]:
    return (keys[begin : begin + 1000] for begin in range(0, len(keys), 1000))


def _cut_quarantine(connection: sa.Connection) -> bool:
    """A bad row of an exported job table holds its script too."""
    cut = False
    for row, text in connection.execute(sa.select(_quarantine).where(_quarantine.c.text.like(_SIGN))).all():
        first, *others = _parts(text)
        if others:
            connection.execute(
                sa.update(_quarantine).where(_quarantine.c.id == row).values(text=first.script)
            )
            cut = True
    return cut
