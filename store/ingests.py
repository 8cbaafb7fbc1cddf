"""An ingest is one file, stored in one transaction: all of it or, after an error or a kill, none."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from typing import Any

import pandas as pd
from sqlalchemy import Connection, Engine, delete, func, insert, select, update
from sqlalchemy.exc import OperationalError

from jobcast.errors import JobcastError
from jobcast.ingest.batches import Batch, Listing
from jobcast.ingest.source import Findings
from jobcast.store import lustre, merge
from jobcast.store.database import driver_message
from jobcast.store.frames import insert_frame, pack, upsert
from jobcast.store.io_samples import SampleWriter
from jobcast.store.records import SiteRecords
from jobcast.store.schema.jobs import ingests, io_intervals, listings, measurements, quarantine, sites
from jobcast.store.sites import site_info
from jobcast.store.waiting import say_if_locked

LISTINGS_KEPT = 100
# Leaves out the row that holds what pruned ingests said.
_REAL = ingests.c.id > 0

# These change by the minute while a job waits, so only a listing holds them, and no record.
LISTED_COLUMNS = ["priority", "pending_reason"]
# Records hold these too, but cannot show a value that went back to what an earlier listing said.
_IN_FORCE_COLUMNS = ["limit_seconds", "queue", "start", "eligible"]


@dataclass(frozen=True)
class Given:
    """What the user said of the site with this ingest."""

    capacity_cpus: int | None = None
    timezone: str | None = None
    generated: bool = False


@dataclass(frozen=True)
class StoredIngest:
    id: int
    at: float
    file: str
    format: str
    report: dict[str, Any]


@contextmanager
def changing(engine: Engine, site: str, timezone: str | None = None) -> Iterator[SiteRecords]:
    """Creates the site if need be, and holds its lock. Other writers wait; readers go on."""
    added = upsert(engine.dialect, sites).values(name=site)
    try:
        with engine.begin() as connection:
            say_if_locked(connection, site)
            # Setting the name, a key, would on PostgreSQL hold up every row that refers to the site.
            lock = added.on_conflict_do_update(index_elements=["name"], set_={"revision": sites.c.revision})
            site_id, revision = connection.execute(lock.returning(sites.c.id, sites.c.revision)).one()
            records = SiteRecords(connection, site_id, timezone)
            yield records
            records.settle()
            if records.changed:
                # By the clock, so that a site removed and made again never repeats a revision.
                following = max(revision + 1, int(time.time() * 1000))
                _set(records, revision=following)
                records.written.save(connection, site_id, revision, following)
    except OperationalError as error:
        cause = driver_message(error)
        raise JobcastError(f"The database could not be written ({cause}). Nothing was changed.") from None


def _set(site: SiteRecords, **values: Any) -> None:
    site.connection.execute(update(sites).where(sites.c.id == site.site_id).values(**values))


class Ingest:
    """One file's way into the store."""

    def __init__(self, site: SiteRecords, file: str, format: str, given: Given) -> None:
        self._site, self._format, self._connection = site, format, site.connection
        values = {"site_id": site.site_id, "at": time.time(), "file": file, "format": format}
        said = {"given_capacity_cpus": given.capacity_cpus, "given_timezone": given.timezone}
        added = insert(ingests).values(**values, **said, generated=given.generated).returning(ingests.c.id)
        self.id: int = self._connection.execute(added).scalar_one()
        self._owner = {"site_id": site.site_id, "ingest_id": self.id}
        self._listing: Listing | None = None
        self._listed: list[pd.DataFrame] = []
        self._given = given
        self._pruned_dumps: set[float] = set()
        self._samples, self._is_traffic = SampleWriter(self._connection, site.site_id, self.id), False

    def add(self, batch: Batch, rows: pd.DataFrame) -> int:
        """Stores the batch's good `rows`. Returns how many did not go into a job that was already there."""
        if batch.kind == "jobs":
            return self._add_jobs(rows, batch.listing)
        if batch.kind == "traffic":
            self._is_traffic = True
            return self._samples.add(rows)
        if batch.io is not None:
            insert_frame(self._connection, io_intervals, batch.io, **self._owner)
        names = rows["monitor_id"].unique().tolist()
        if batch.targets is not None:
            self._pruned_dumps |= lustre.add_dumps(self._site, self.id, rows, batch.targets)
            rows = rows[~rows["taken_at"].isin(self._pruned_dumps)]
        else:
            kept = rows.assign(script=self._site.keep_scripts(rows["script"])) if "script" in rows else rows
            insert_frame(self._connection, measurements, kept, **self._owner)
            self._site.remeasure(names)
        match = merge.match_scripts if batch.kind == "scripts" else merge.match
        return len(rows) - match(rows, self._site.jobs_named(names))["row"].nunique()

    def _add_jobs(self, rows: pd.DataFrame, listing: Listing | None) -> int:
        self._listing = listing
        if rows.empty:
            return 0
        if listing is None:
            return self._site.add(self.id, self._format, rows, None)[1]
        lasting = rows.assign(**{name: rows[name].mask(rows["end"].isna()) for name in LISTED_COLUMNS})
        job_ids, new = self._site.add(self.id, self._format, lasting, listing.listed_at)
        self._listed.append(rows[LISTED_COLUMNS + _IN_FORCE_COLUMNS].assign(id=job_ids))
        return new

    def quarantine(self, rows: pd.DataFrame) -> None:
        """`rows` has `line`, `reason` and `text`."""
        insert_frame(self._connection, quarantine, rows, **self._owner)

    def past_reports(self, most: int) -> list[dict[str, Any]]:
        """Those of the site's latest ingests in this format, or else in any."""
        earlier = select(ingests.c.report).where(
            ingests.c.site_id == self._site.site_id, _REAL, ingests.c.id != self.id
        )
        earlier = earlier.order_by(ingests.c.id.desc()).limit(most)
        alike = list(self._connection.scalars(earlier.where(ingests.c.format == self._format)))
        return alike or list(self._connection.scalars(earlier))

    def finish(self, report: dict[str, Any], findings: Findings) -> None:
        if self._pruned_dumps:
            findings.note(
                f"{len(self._pruned_dumps):,} Lustre dumps were skipped. The dumps of their time have been pruned, "
                "so their bytes would be counted twice."
            )
        if disputed := self._samples.write():
            findings.note(
                f"{disputed:,} times come more than once, with different rates. The highest rate is used. "
                "If the rows are of different servers or file systems, undo this ingest and add them up first."
            )
        if findings.notes:
            report = report | {"notes": findings.notes}
        found = {"found_capacity_cpus": findings.capacity_cpus, "found_timezone": findings.timezone}
        self._connection.execute(
            update(ingests).where(ingests.c.id == self.id).values(report=report, **found)
        )
        if self._listing:
            self._keep_listing(self._listing)
        said = {name: value for name, value in asdict(self._given).items() if value}
        described = select(*sites.c["capacity_cpus", "timezone"]).where(sites.c.id == self._site.site_id)
        for name, value in self._connection.execute(described).mappings().one().items():
            # Going through all the ingests is needed only if this one's header may change something.
            if name not in said and getattr(findings, name) not in (None, value):
                _describe_site(self._site)
                break
        # Traffic says nothing of the queue, so its polls must not hide that the job log has stalled.
        if values := said if self._is_traffic else said | {"last_ingest": time.time()}:
            _set(self._site, **values)

    def discard(self) -> None:
        """For a source that had nothing new."""
        self._connection.execute(delete(ingests).where(ingests.c.id == self.id))

    def _keep_listing(self, listing: Listing) -> None:
        empty = pd.DataFrame({"id": pd.Series(dtype="int64")}).reindex(columns=["id", *LISTED_COLUMNS])
        entries = pd.concat(self._listed).drop_duplicates("id") if self._listed else empty
        times = {"listed_at": listing.listed_at, "complete_until": listing.complete_until}
        self._connection.execute(insert(listings).values(**self._owner, **times, entries=pack(entries)))
        ours = listings.c.site_id == self._site.site_id
        newest = select(listings.c.ingest_id).where(ours).order_by(listings.c.listed_at.desc())
        old = listings.c.ingest_id.not_in(newest.limit(LISTINGS_KEPT).correlate(None))
        self._connection.execute(delete(listings).where(ours, old))
        self._site.changed = True


def _describe_site(site: SiteRecords) -> None:
    """What the user last said of the site wins over what its files' headers say."""
    described, ours = {}, ingests.c.site_id == site.site_id
    for name in ("capacity_cpus", "timezone"):
        given, found = ingests.c[f"given_{name}"], ingests.c[f"found_{name}"]
        said = select(given).where(ours, given.is_not(None)).order_by(ingests.c.id.desc()).limit(1)
        in_headers = select(found).where(ours, found.is_not(None)).distinct()
        described[name] = site.connection.scalar(said) or max(
            site.connection.scalars(in_headers), default=None
        )
    _set(site, **described)


def list_ingests(
    engine: Engine, site: str, most: int | None = None, only: int | None = None
) -> list[StoredIngest]:
    """Newest first."""
    query = select(*(ingests.c[field.name] for field in fields(StoredIngest)))
    query = (
        query.where(ingests.c.site_id == site_info(engine, site).id, _REAL)
        .order_by(ingests.c.id.desc())
        .limit(most)
    )
    with engine.connect() as connection:
        rows = connection.execute(query if only is None else query.where(ingests.c.id == only))
        return [StoredIngest(*row) for row in rows]


def find_ingest(engine: Engine, site: str, ingest_id: int | None = None) -> StoredIngest:
    """The site's latest ingest, unless one is named."""
    found = list_ingests(engine, site, 1, ingest_id) if (ingest_id or 0) < 2**31 else []
    if not found:
        with engine.connect() as connection:
            _check_not_pruned(connection, site, ingest_id)
        which = "ingests" if ingest_id is None else f"ingest {ingest_id}"
        raise JobcastError(f"Site {site} has no {which}. `jobcast ingests --site {site}` lists them.")
    return found[0]


def _check_not_pruned(connection: Connection, site: str, ingest_id: int | None) -> None:
    through = connection.scalar(select(sites.c.pruned_through).where(sites.c.name == site))
    if through and (ingest_id or 0) <= through:
        raise JobcastError(
            f"The ingests of {site} up to number {through} have been pruned. Their jobs are kept, but they cannot "
            "be undone."
        )


def undo_ingest(engine: Engine, site: str, ingest_id: int | None = None) -> StoredIngest:
    """Leaves the site's jobs as they would be had that ingest never happened."""
    undone = find_ingest(engine, site, ingest_id)
    with changing(engine, site) as records:
        connection = records.connection
        _check_not_pruned(connection, site, undone.id)
        measured = select(measurements.c.monitor_id).where(measurements.c.ingest_id == undone.id).distinct()
        names = list(connection.scalars(measured))
        lustre.remove_dumps(records, undone.id)
        records.withdraw(undone.id)
        connection.execute(delete(ingests).where(ingests.c.id == undone.id))
        records.remeasure(names)
        records.drop_unused_scripts()
        _describe_site(records)
        rest = select(ingests.c.id).where(ingests.c.site_id == records.site_id, ingests.c.generated)
        _set(records, generated=rest.exists())
        records.changed = True
        records.written.ask_for_reload()
    return undone


def quarantined_rows(
    engine: Engine, site: str, ingest_id: int | None = None, most: int | None = None
) -> list[dict[str, Any]]:
    """Newest ingest first. A row that several ingests of one file set aside is listed once."""
    shown = [ingests.c.file, quarantine.c.line, quarantine.c.reason, quarantine.c.text]
    latest = func.max(quarantine.c.ingest_id).label("ingest")
    query = select(latest, *shown).join_from(quarantine, ingests).group_by(*shown)
    query = query.where(quarantine.c.site_id == site_info(engine, site).id)
    if ingest_id is not None:
        query = query.where(quarantine.c.ingest_id == find_ingest(engine, site, ingest_id).id)
    with engine.connect() as connection:
        rows = connection.execute(query.order_by(latest.desc(), quarantine.c.line).limit(most))
        return [dict(row) for row in rows.mappings()]
