"""Adds what an ingest says of jobs, and keeps the `jobs` table in step with it."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
from sqlalchemy import ColumnElement, Connection, case, delete, exists, func, insert, select, update

from jobcast.ingest.batches import BATCH_ROWS
from jobcast.ingest.parsing.times import first_reading
from jobcast.jobs import ADDED_COLUMNS, COLUMNS, GPU_AND_ENERGY_COLUMNS, USAGE_COLUMNS, Mask, Rows
from jobcast.store import merge, pages
from jobcast.store.frames import among, insert_frame, pack, read_frame, unpack
from jobcast.store.revisions import Written
from jobcast.store.schema.jobs import jobs, measurements, records, repeats, scripts

# `ADDED_COLUMNS`, by the migration that added them.
_ADDED_TOGETHER = (
    ["allocated_queue", "limit_seconds", "suspended_seconds", "mem_max_node_bytes"],
    ["gpu_type", "allocated_gpu_type"],
    list(GPU_AND_ENERGY_COLUMNS),
)
_IDS_AT_ONCE = 2_000
_NO_JOBS = np.empty(0, dtype=np.int64)


def _digests(said: pd.DataFrame) -> Rows:
    """A record that knows none of a migration's columns has the digest that it had before that migration."""

    def hashed(columns: pd.DataFrame) -> Rows:
        return pd.util.hash_pandas_object(columns, index=False).to_numpy().view(np.int64)

    digests = hashed(said.drop(columns=list(ADDED_COLUMNS)))
    for names in _ADDED_TOGETHER:
        if (known := said[names].notna().any(axis=1)).any():
            digests = digests ^ np.where(known, hashed(said[names]), 0)
    return digests


class SiteRecords:
    """Changes one site inside a transaction that holds its lock. Call `settle` before committing."""

    def __init__(self, connection: Connection, site_id: int, timezone: str | None = None) -> None:
        self.connection, self.site_id, self._timezone = connection, site_id, timezone
        self.changed = False
        self.written = Written()
        self._pages = pages.PageWriter(connection, site_id)
        self._remeasured: set[str] = set()
        self._new_jobs, self._analyse_at = 0, 10_000

    def add(
        self, ingest_id: int, source: str, rows: pd.DataFrame, listed_at: float | None
    ) -> tuple[Rows, int]:
        """Returns each row's job, and how many of those jobs are new."""
        said = rows[list(COLUMNS)].reset_index(drop=True)
        said["script"] = self.keep_scripts(said["script"])
        said["digest"] = _digests(said)
        job_ids, is_new = self._identify(said)
        said = said.assign(job=job_ids, source=source, listed_at=np.nan if listed_at is None else listed_at)
        if not said["job"].is_unique:
            said = said.drop_duplicates(["job", "digest"])
        held = self._records_of(np.unique(job_ids[~is_new]))

        # The same words in an earlier listing are news, since the earliest request is the one that stays.
        same = held[(held["source"] == source) & ~(held["listed_at"] > (listed_at or np.inf))]
        again = said[["job", "digest"]].reset_index().merge(same[["job", "digest", "id"]])
        if len(again):
            blob = pack(pa.table({"id": np.unique(again["id"])}))
            values = {"site_id": self.site_id, "ingest_id": ingest_id, "listed_at": listed_at}
            self.connection.execute(insert(repeats).values(**values, record_ids=blob))
            said = said.drop(again["index"].unique())
        common = {"site_id": self.site_id, "ingest_id": ingest_id, "source": source, "listed_at": listed_at}
        insert_frame(self.connection, records, said, **common)
        if len(said):
            held = held[held["job"].isin(said["job"])].drop(columns="id")
            every = pd.concat([held, said]) if len(held) else said
            merged = merge.merge_records(every)
            self._replace(held["job"].unique(), merged, merge.unchanged(every, merged))
        new = len(np.unique(job_ids[is_new]))
        self._keep_statistics(new)
        return job_ids, new

    def _keep_statistics(self, new_jobs: int) -> None:
        """PostgreSQL gathers none inside a transaction, and without them it scans all jobs for each batch."""
        self._new_jobs += new_jobs
        if self._new_jobs >= self._analyse_at and self.connection.dialect.name == "postgresql":
            self._analyse_at = 3 * self._new_jobs
            columns = "jobs (id, site_id, job_id, monitor_id, array_id), records (job, ingest_id)"
            self.connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {columns}")

    def withdraw(self, ingest_id: int) -> None:
        """Takes back an ingest's records. One that another ingest said too passes to that ingest."""
        connection, own = self.connection, records.c.ingest_id == ingest_id
        touched = np.unique(read_frame(connection, select(records.c.job).where(own))["job"])
        others = select(repeats.c.id, repeats.c.ingest_id, repeats.c.listed_at).where(
            repeats.c.site_id == self.site_id, repeats.c.ingest_id != ingest_id
        )
        left = read_frame(connection, select(records.c.id).where(own))["id"].to_numpy()
        for repeat, new_owner, listed_at in connection.execute(others.order_by("listed_at", "id")).all():
            blob = connection.execute(select(repeats.c.record_ids).where(repeats.c.id == repeat)).scalar_one()
            inherited = np.isin(left, unpack(blob)["id"].to_numpy())
            if inherited.any():
                passed = update(records).where(among(connection, records.c.id, left[inherited]))
                connection.execute(passed.values(ingest_id=new_owner, listed_at=listed_at))
                left = left[~inherited]
        connection.execute(delete(records).where(own))
        for begin in range(0, len(touched), BATCH_ROWS):
            job_ids = touched[begin : begin + BATCH_ROWS]
            held = self._records_of(job_ids)
            self._replace(job_ids, merge.merge_records(held) if len(held) else None)

    def keep_scripts(self, texts: "pd.Series[str]") -> "pd.Series[str]":
        """Stores each distinct script once, and returns their keys."""
        keys = {text: hashlib.sha256(text.encode()).hexdigest()[:32] for text in texts.dropna().unique()}
        if not keys:
            return texts
        ours = scripts.c.site_id == self.site_id, among(self.connection, scripts.c.key, keys.values())
        present = set(self.connection.scalars(select(scripts.c.key).where(*ours)))
        new = [{"key": key, "text": text} for text, key in keys.items() if key not in present]
        insert_frame(self.connection, scripts, pd.DataFrame(new), site_id=self.site_id)
        return texts.map(keys).astype("str")

    def drop_unused_scripts(self) -> None:
        unused = [
            scripts.c.key.not_in(
                select(table.c.script).where(table.c.site_id == self.site_id, table.c.script.is_not(None))
            )
            for table in (records, measurements)
        ]
        self.connection.execute(delete(scripts).where(scripts.c.site_id == self.site_id, *unused))

    def remeasure(self, monitor_ids: Iterable[str]) -> None:
        """Says that the measurements with these ids have changed."""
        self._remeasured.update(monitor_ids)
        if len(self._remeasured) > BATCH_ROWS:
            self._apply_measurements()

    def jobs_named(self, names: Iterable[str]) -> pd.DataFrame:
        """The ids and times of the jobs that go by one of these names."""
        names = list(names)
        columns = jobs.c["id", *merge.ID_COLUMNS, "submit", "start", "end"]
        found = [
            read_frame(self.connection, select(*columns).where(*self._named(jobs.c[name], names)))
            for name in merge.ID_COLUMNS
        ]
        return pd.concat(found).drop_duplicates("id")

    def settle(self) -> None:
        self._apply_measurements()
        pages.write_missing_pages(self.connection, self.site_id)

    def _named(self, column: ColumnElement[str], names: Iterable[str]) -> list[ColumnElement[bool]]:
        """Given `IS NOT NULL` as well, SQLite would take that for a range, and go through the whole site."""
        return [column.table.c.site_id == self.site_id, among(self.connection, column, names)]

    def _identify(self, said: pd.DataFrame) -> tuple[Rows, Mask]:
        query = select(*jobs.c["id", "job_id", "submit"]).where(*self._named(jobs.c.job_id, said["job_id"]))
        known = read_frame(self.connection, query)
        both = pd.concat([known[["job_id", "submit"]], said[["job_id", "submit"]]], ignore_index=True)
        both["submit"] = first_reading(both["submit"].to_numpy(), self._timezone)
        groups = both.groupby(["job_id", "submit"], sort=False).ngroup().to_numpy()
        ids = np.full(groups.max() + 1, -1, dtype=np.int64)
        ids[groups[: len(known)]] = known["id"]
        is_new = ids < 0
        ids[is_new] = pages.new_job_ids(self.connection, self.site_id, int(is_new.sum()))
        ours = groups[len(known) :]
        return ids[ours], is_new[ours]

    def _records_of(self, job_ids: Rows) -> pd.DataFrame:
        columns = records.c[("id", "job", "digest", "source", "listed_at", *COLUMNS)]
        return read_frame(
            self.connection, select(*columns).where(among(self.connection, records.c.job, job_ids))
        )

    def _replace(self, old_ids: Rows, merged: pd.DataFrame | None, copies: Rows = _NO_JOBS) -> None:
        """Writes jobs as their records have them, and queues those that have measurements too."""
        names = self._write(old_ids, merged, copies)
        if self.connection.scalar(select(exists().where(measurements.c.site_id == self.site_id))):
            if merged is not None:
                names.update(merge.ids_of(merged))
            measured = select(measurements.c.monitor_id).where(*self._named(measurements.c.monitor_id, names))
            self.remeasure(self.connection.scalars(measured.distinct()))

    def _write(self, old_ids: Rows, merged: pd.DataFrame | None, copies: Rows = _NO_JOBS) -> set[str]:
        """Returns the monitors' ids of the rows that were there before. `copies` are as their only record."""
        self.changed = True
        removed = delete(jobs).where(among(self.connection, jobs.c.id, old_ids)).returning(jobs.c.monitor_id)
        names = set(self.connection.scalars(removed))
        self._pages.replace(old_ids, merged)
        if merged is None or not np.isin(old_ids, merged["id"]).all():
            self.written.ask_for_reload()
        if merged is not None:
            self.written.add(merged["id"].to_numpy())
            rest = merged[~merged["id"].isin(copies)] if len(copies) else merged
            self._copy_records(copies)
            insert_frame(self.connection, jobs, rest, site_id=self.site_id)
        return names

    def _copy_records(self, job_ids: Rows) -> None:
        """Inside the database, which saves sending it every value twice."""
        if not len(job_ids):
            return
        own = records.c
        values = {"id": own.job, "site_id": own.site_id, "monitor_id": func.coalesce(own.raw_id, own.job_id)}
        values |= {name: own[name] for name in COLUMNS}
        values |= {f"{name}_source": case((own[name].is_not(None), own.source)) for name in USAGE_COLUMNS}
        copied = select(*values.values()).where(among(self.connection, own.job, job_ids))
        self.connection.execute(insert(jobs).from_select(list(values), copied))

    def _apply_measurements(self) -> None:
        names, self._remeasured = sorted(self._remeasured), set()
        for begin in range(0, len(names), _IDS_AT_ONCE):
            named = self.jobs_named(names[begin : begin + _IDS_AT_ONCE])
            if named.empty:
                continue
            attempts = select(jobs.c.id).where(*self._named(jobs.c.monitor_id, named["monitor_id"].unique()))
            job_ids = read_frame(self.connection, attempts)["id"].to_numpy()
            merged = merge.merge_records(self._records_of(job_ids))
            keys = merge.ids_of(merged)
            wanted = [column for column in measurements.c if column.name not in ("id", "dump_id", "course")]
            found = read_frame(
                self.connection, select(*wanted).where(*self._named(measurements.c.monitor_id, keys))
            )
            self._write(job_ids, merge.with_measurements(merged, found))
