"""Turns Lustre's cumulative counters into what each job did between dumps, whatever order dumps come in.

Dumps are kept whole. Adding or removing one reworks only it and its neighbours in each target's series.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, Select, delete, insert, select

from jobcast.store.frames import among, insert_frame, pack, read_frame, unpack
from jobcast.store.records import SiteRecords
from jobcast.store.schema import io_intervals, lustre_dumps, lustre_targets, measurements

_COUNTERS = ["read_bytes", "write_bytes"]
_KEPT = ["target", "entry", "monitor_id", "moment", "began", *_COUNTERS]

# Over a longer gap entries expire unseen, so the series is left unknown there.
LONGEST_INTERVAL_SECONDS = 3600

_own = lustre_targets.alias("own")


def add_dumps(site: SiteRecords, ingest_id: int, entries: pd.DataFrame, targets: pd.DataFrame) -> None:
    added = []
    for taken_at, present in targets.drop_duplicates().groupby("taken_at"):
        blob = pack(entries.loc[entries["taken_at"] == taken_at, _KEPT])
        values = {"site_id": site.site_id, "ingest_id": ingest_id, "taken_at": taken_at, "entries": blob}
        dump = site.connection.execute(insert(lustre_dumps).values(values).returning(lustre_dumps.c.id))
        added.append(dump.scalar_one())
        insert_frame(site.connection, lustre_targets, present, site_id=site.site_id, dump_id=added[-1])
    _rework(site, {*added, *_dependants(site, added)})


def remove_dumps(site: SiteRecords, ingest_id: int) -> None:
    own = lustre_dumps.c.ingest_id == ingest_id
    removed = list(site.connection.scalars(select(lustre_dumps.c.id).where(own)))
    dependants = _dependants(site, removed) - set(removed)
    site.connection.execute(delete(lustre_dumps).where(own))
    _rework(site, dependants)


def _neighbour(condition: ColumnElement[bool], later: bool = False) -> Select[int]:
    """Of a target's dumps at one moment, the last one ingested counts."""
    series = lustre_targets.c
    query = select(series.dump_id).where(series.site_id == _own.c.site_id, series.target == _own.c.target)
    order = series.taken_at if later else series.taken_at.desc()
    return query.where(condition).order_by(order, series.dump_id.desc()).limit(1)


def _dependants(site: SiteRecords, dumps: list[int]) -> set[int]:
    """The other dumps whose increases depend on these."""
    series = lustre_targets.c
    following = _neighbour(series.taken_at > _own.c.taken_at, later=True).scalar_subquery()
    twin = _neighbour(
        (series.taken_at == _own.c.taken_at) & (series.dump_id < _own.c.dump_id)
    ).scalar_subquery()
    rows = site.connection.execute(
        select(following, twin).where(among(site.connection, _own.c.dump_id, dumps))
    )
    return {dump for row in rows for dump in row if dump is not None}


def _rework(site: SiteRecords, dumps: Iterable[int]) -> None:
    connection, series = site.connection, lustre_targets.c
    counted = _neighbour(series.taken_at == _own.c.taken_at).scalar_subquery() == _own.c.dump_id
    previous = _neighbour(series.taken_at < _own.c.taken_at).scalar_subquery().label("previous")
    loaded: dict[int, tuple[int, float, pd.DataFrame]] = {}

    def load(dump: int) -> tuple[int, float, pd.DataFrame]:
        if dump not in loaded:
            columns = lustre_dumps.c["ingest_id", "taken_at", "entries"]
            ingest_id, taken_at, blob = connection.execute(
                select(*columns).where(lustre_dumps.c.id == dump)
            ).one()
            loaded[dump] = ingest_id, taken_at, unpack(blob).to_pandas()
            if len(loaded) > 4:
                del loaded[next(iter(loaded))]
        return loaded[dump]

    for dump in sorted(dumps):
        removed = (
            delete(measurements).where(measurements.c.dump_id == dump).returning(measurements.c.monitor_id)
        )
        names = set(connection.scalars(removed))
        connection.execute(delete(io_intervals).where(io_intervals.c.dump_id == dump))
        ingest_id, taken_at, entries = load(dump)
        owner = {"site_id": site.site_id, "ingest_id": ingest_id, "dump_id": dump, "source": "lustre"}
        links = read_frame(connection, select(_own.c.target, previous).where(_own.c.dump_id == dump, counted))
        for before, group in links.fillna({"previous": -1}).groupby("previous"):
            _, since, earlier = load(int(before)) if before != -1 else (0, -np.inf, entries[:0])  # type: ignore[call-overload]
            added = increases(entries[entries["target"].isin(group["target"])], earlier)
            part = f"{taken_at} {group['target'].min()}"
            by_job = added.groupby("monitor_id", as_index=False)
            sums = by_job.agg({"read_bytes": "sum", "write_bytes": "sum", "moment": "max"})
            insert_frame(connection, measurements, sums, **owner, part=part)
            names.update(sums["monitor_id"].tolist())
            if taken_at - since <= LONGEST_INTERVAL_SECONDS:
                totals = {name: float(added[name].sum()) for name in _COUNTERS}
                connection.execute(
                    insert(io_intervals), owner | totals | {"part": part, "start": since, "end": taken_at}
                )
        site.remeasure(names)


def increases(entries: pd.DataFrame, earlier: pd.DataFrame) -> pd.DataFrame:
    """The entries that are new or have grown, with what they added.

    A counter that fell, or whose entry has another start time, began again from zero, so all of it is new.
    """
    keys = ["target", "entry"]
    entries = entries.dropna(subset=_COUNTERS, how="all").reset_index(drop=True)
    before = entries[keys].merge(earlier.drop_duplicates(keys), how="left", on=keys)
    now, then = entries[_COUNTERS].fillna(0).to_numpy(), before[_COUNTERS].fillna(0).to_numpy()
    restarted = (now < then).any(axis=1) | ((entries["began"] - before["began"]).abs() > 0).to_numpy()
    added = np.where(restarted[:, None], now, now - then)
    is_new = before[_COUNTERS].isna().all(axis=1).to_numpy()
    return entries.assign(read_bytes=added[:, 0], write_bytes=added[:, 1])[is_new | added.any(axis=1)]
