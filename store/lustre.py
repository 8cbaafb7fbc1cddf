"""Turns Lustre's cumulative counters into what each job did between dumps, whatever order dumps come in.

Dumps are kept whole. Adding or removing one reworks only it and its neighbours in each target's series.
"""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from sqlalchemy import ColumnElement, Integer, ScalarSelect, delete, func, insert, select

from jobcast.store.frames import among, insert_frame, pack, read_frame, unpack
from jobcast.store.records import SiteRecords
from jobcast.store.schema.jobs import io_intervals, lustre_dumps, lustre_targets, measurements, sites

_COUNTERS = ["read_bytes", "write_bytes"]
_KEPT = ["target", "entry", "monitor_id", "moment", "began", *_COUNTERS]
_PACKED_BYTES_AT_ONCE = 2**21

# Over a longer gap entries expire unseen, so the series is left unknown there.
LONGEST_INTERVAL_SECONDS = 3600

_series, _own = lustre_targets.c, lustre_targets.alias("own").c


def add_dumps(site: SiteRecords, ingest_id: int, entries: pd.DataFrame, targets: pd.DataFrame) -> set[float]:
    """Returns the times of those that it left out: with their neighbours pruned, their increases are unknown."""
    until = site.connection.scalar(select(sites.c.dumps_pruned_until).where(sites.c.id == site.site_id))
    late = targets["taken_at"] <= (-np.inf if until is None else until)
    if not late.all():
        _add(site, ingest_id, entries[~entries["taken_at"].isin(targets["taken_at"][late])], targets[~late])
    return set(targets["taken_at"][late])


def _add(site: SiteRecords, ingest_id: int, entries: pd.DataFrame, targets: pd.DataFrame) -> None:
    entries = entries.sort_values("taken_at", kind="stable")
    table = pa.Table.from_pandas(entries[_KEPT], preserve_index=False).replace_schema_metadata()
    times = np.unique(targets["taken_at"])
    ends = np.searchsorted(entries["taken_at"], times, side="right")
    owner = {"site_id": site.site_id, "ingest_id": ingest_id}
    dumps = [
        owner | {"taken_at": float(taken_at), "entries": pack(table.take(np.arange(begin, end)))}
        for taken_at, begin, end in zip(times, [0, *ends[:-1]], ends, strict=True)
    ]
    added = site.connection.execute(insert(lustre_dumps).returning(*lustre_dumps.c["taken_at", "id"]), dumps)
    ids = {row.taken_at: row.id for row in added}
    present = targets.assign(dump_id=targets["taken_at"].map(ids)).drop_duplicates()
    insert_frame(site.connection, lustre_targets, present, site_id=site.site_id)
    _rework(site, {*ids.values(), *_dependants(site, ids.values())})


def remove_dumps(site: SiteRecords, ingest_id: int) -> None:
    own = lustre_dumps.c.ingest_id == ingest_id
    removed = set(site.connection.scalars(select(lustre_dumps.c.id).where(own)))
    dependants = _dependants(site, removed) - removed
    site.connection.execute(delete(lustre_dumps).where(own))
    _rework(site, dependants)


def _neighbour(condition: ColumnElement[bool], later: bool = False) -> ScalarSelect[int]:
    """Of a target's dumps at one moment, the last one ingested counts."""
    query = select(_series.dump_id).where(_series.site_id == _own.site_id, _series.target == _own.target)
    order = _series.taken_at if later else _series.taken_at.desc()
    return query.where(condition).order_by(order, _series.dump_id.desc()).limit(1).scalar_subquery()


def _dependants(site: SiteRecords, dumps: Collection[int]) -> set[int]:
    """The dumps whose increases depend on these."""
    following = _neighbour(_series.taken_at > _own.taken_at, later=True)
    twin = _neighbour((_series.taken_at == _own.taken_at) & (_series.dump_id < _own.dump_id))
    rows = site.connection.execute(select(following, twin).where(among(site.connection, _own.dump_id, dumps)))
    return {dump for row in rows for dump in row if dump is not None}


def _in_groups(site: SiteRecords, dumps: Collection[int]) -> Iterator[list[int]]:
    sizes = select(lustre_dumps.c.id, func.length(lustre_dumps.c.entries, type_=Integer).label("size"))
    found = read_frame(
        site.connection, sizes.where(among(site.connection, lustre_dumps.c.id, dumps)).order_by("id")
    )
    for _, group in found.groupby(found["size"].cumsum() // _PACKED_BYTES_AT_ONCE):
        yield group["id"].tolist()


def _rework(site: SiteRecords, dumps: Collection[int]) -> None:
    connection = site.connection
    counted = _neighbour(_series.taken_at == _own.taken_at) == _own.dump_id
    previous = func.coalesce(_neighbour(_series.taken_at < _own.taken_at), -1).label("previous")
    for group in _in_groups(site, dumps):
        removed = delete(measurements).where(among(connection, measurements.c.dump_id, group))
        names = set(connection.scalars(removed.returning(measurements.c.monitor_id)))
        connection.execute(delete(io_intervals).where(among(connection, io_intervals.c.dump_id, group)))
        wanted = select(_own.dump_id, _own.target, previous).where(
            among(connection, _own.dump_id, group), counted
        )
        links = read_frame(connection, wanted)
        about, entries = _load(site, {*group, *links["previous"].tolist()})
        added = _increases(entries.merge(links), entries.rename(columns={"dump_id": "previous"}))

        # The targets of one dump that were last dumped together make one part, with one interval.
        parts = links.groupby(["dump_id", "previous"], as_index=False)["target"].min()
        parts = parts.join(about, on="dump_id").assign(start=parts["previous"].map(about["end"]))
        parts["part"] = parts["end"].astype("str") + " " + parts["target"]
        by_job = added.groupby(["dump_id", "previous", "monitor_id"], as_index=False)
        sums = by_job.agg({"read_bytes": "sum", "write_bytes": "sum", "moment": "max"})
        insert_frame(connection, measurements, sums.merge(parts), site_id=site.site_id, source="lustre")
        totals = sums.groupby(["dump_id", "previous"], as_index=False)[_COUNTERS].sum()
        spans = parts[parts["end"] - parts["start"] <= LONGEST_INTERVAL_SECONDS].merge(totals, how="left")
        insert_frame(connection, io_intervals, spans.fillna(0), site_id=site.site_id, source="lustre")
        site.remeasure(names.union(sums["monitor_id"].unique().tolist()))


def _load(site: SiteRecords, dumps: Collection[int]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each dump's ingest and time, and all their entries."""
    query = select(*lustre_dumps.c["id", "ingest_id", "taken_at", "entries"])
    rows = site.connection.execute(query.where(among(site.connection, lustre_dumps.c.id, dumps))).all()
    about = pd.DataFrame([row[:3] for row in rows], columns=["id", "ingest_id", "end"]).set_index("id")
    tables = [unpack(row.entries) for row in rows]
    entries = pa.concat_tables(tables).combine_chunks().to_pandas()
    return about, entries.assign(dump_id=np.repeat(about.index, [len(table) for table in tables]))


def _increases(entries: pd.DataFrame, earlier: pd.DataFrame) -> pd.DataFrame:
    """The entries that are new or have grown since their `previous` dump, with what they added.

    A counter that fell, or whose entry has another start time, began again from zero, so all of it is new.
    """
    keys = ["previous", "target", "entry"]
    entries = entries.dropna(subset=_COUNTERS, how="all").reset_index(drop=True)
    before = entries[keys].merge(earlier.drop_duplicates(keys), how="left", on=keys)
    now, then = entries[_COUNTERS].fillna(0).to_numpy(), before[_COUNTERS].fillna(0).to_numpy()
    restarted = (now < then).any(axis=1) | ((entries["began"] - before["began"]).abs() > 0).to_numpy()
    added = np.where(restarted[:, None], now, now - then)
    is_new = before[_COUNTERS].isna().all(axis=1).to_numpy()
    return entries.assign(read_bytes=added[:, 0], write_bytes=added[:, 1])[is_new | added.any(axis=1)]
