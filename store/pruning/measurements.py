"""Cuts old measurements down to the few that give a job the same figures, and drops those of no job.

A measurement whose ingest is pruned has `held_since` until its job has finished and it has been looked at.
"""

from collections.abc import Collection

import pandas as pd
from sqlalchemy import bindparam, delete, select, update

from jobcast.jobs import USAGE_COLUMNS
from jobcast.store import merge
from jobcast.store.frames import among, read_frame
from jobcast.store.pruning import steps
from jobcast.store.records import SiteRecords
from jobcast.store.schema.jobs import measurements
from jobcast.store.scripts import drop_if_unused

_BYTES = ["read_bytes", "write_bytes"]
_SAID = ["source", "monitor_id", "part", "moment", *USAGE_COLUMNS, "read_base", "write_base", "script"]
_own = measurements.c


def compact(site: SiteRecords, monitor_ids: Collection[str], through: int) -> int:
    """Of the measurements with these ids, those of finished jobs. Returns how many rows went."""
    connection, jobs = site.connection, site.jobs_named(monitor_ids)
    names = set(monitor_ids).intersection(merge.ids_of(jobs[jobs["end"].notna()]))
    if not names:
        return 0
    # Without `+ 0`, SQLite may prefer the index of the ingests or of the dumps, and read all that is old.
    final = _own.ingest_id + 0 <= through, (_own.dump_id + 0).is_(None)
    named = _own.site_id == site.site_id, among(connection, _own.monitor_id, names)
    found = read_frame(connection, select(*_own["id", "held_since", *_SAID]).where(*named, *final))
    distinct = found.sort_values("id").drop_duplicates(_SAID)
    scripts, usage = distinct[distinct["script"].notna()], distinct[distinct["script"].isna()]

    pairs = merge.match(usage, jobs).merge(jobs.loc[jobs["end"].notna(), ["id", "start", "end"]], on="id")
    matched = usage.take(pairs["row"].to_numpy()).assign(job=pairs["id"].to_numpy())
    # Outside its job's run, a measurement could yet go to another attempt that is nearer.
    during = matched[matched["moment"].between(pairs["start"].to_numpy(), pairs["end"].to_numpy())]
    is_lustre = during["source"] == "lustre"
    spare = [
        found["id"][~found["id"].isin(distinct["id"])],
        _repeated_scripts(scripts),
        _outgrown(during[~is_lustre]),
        _add_up(site, during[is_lustre]),
    ]
    gone = connection.execute(delete(measurements).where(among(connection, _own.id, pd.concat(spare))))
    settled = pd.concat([scripts, matched])
    _release(site, settled["id"][settled["held_since"].notna()])
    traced = among(connection, _own.id, matched["id"]), _own.course.is_not(None)
    connection.execute(update(measurements).where(*traced).values(course=None))
    return gone.rowcount


def review_held(site: SiteRecords, through: int, before: float) -> tuple[int, bool]:
    """One step: deletes what arrived before `before` and still matches no job.

    Returns how many rows went, and whether there are more.
    """
    connection = site.connection
    due = select(*_own["id", "monitor_id", "moment", "script"]).where(
        _own.site_id == site.site_id,
        _own.held_since < before,
        (_own.dump_id + 0).is_(None),
    )
    found = read_frame(connection, due.order_by(_own.held_since).limit(steps.ROWS_A_STEP))
    if found.empty:
        return 0, False
    names = found["monitor_id"].unique().tolist()
    jobs = site.jobs_named(names)
    has_job = found.index.isin(merge.match(found, jobs)["row"])
    has_job |= (found["script"].notna() & found["monitor_id"].isin(merge.ids_of(jobs))).to_numpy()
    alone = found[~has_job]
    connection.execute(delete(measurements).where(among(connection, _own.id, alone["id"])))
    drop_if_unused(connection, site.site_id, alone["script"].dropna().unique())
    _release(site, found["id"][has_job])
    compacted = compact(site, found["monitor_id"][has_job].unique().tolist(), through)
    return len(alone) + compacted, len(found) == steps.ROWS_A_STEP


def _release(site: SiteRecords, ids: "pd.Series[int]") -> None:
    released = update(measurements).where(among(site.connection, _own.id, ids)).values(held_since=None)
    site.connection.execute(released)


def _repeated_scripts(scripts: pd.DataFrame) -> "pd.Series[int]":
    """A job takes the first script exported after its submission, so of a run of equal ones the last will do."""
    ordered = scripts.sort_values(["monitor_id", "moment", "script"])
    said = ordered[["monitor_id", "script"]]
    tied = ordered.duplicated(["monitor_id", "moment"], keep=False)
    return ordered["id"][(said == said.shift(-1)).all(axis=1) & ~tied]


def _outgrown(usage: pd.DataFrame) -> "pd.Series[int]":
    """Usage is cumulative within a part, so only the rows that hold one of its extremes count."""
    keys = ["job", "source", "part"]
    usage = usage[usage.duplicated(keys, keep=False)]
    if usage.empty:
        return usage["id"]
    last_mean = usage.dropna(subset="mem_avg_bytes").sort_values(["cpu_seconds", "mem_avg_bytes"])
    kept = [last_mean.drop_duplicates(keys, keep="last")]
    for name in (*USAGE_COLUMNS, "read_base", "write_base", "moment"):
        ranked = usage.dropna(subset=name).sort_values(
            [name, "id"], ascending=[name not in USAGE_COLUMNS, True]
        )
        kept.append(ranked.drop_duplicates(keys))
    # One row that lacks a counter makes the job's sum unknown.
    kept += [usage[usage[name].isna()].drop_duplicates(keys) for name in _BYTES]
    return usage["id"][~usage["id"].isin(pd.concat([rows["id"] for rows in kept]))]


def _add_up(site: SiteRecords, increases: pd.DataFrame) -> "pd.Series[int]":
    """Lustre's rows are increases from dump to dump. A job's last takes the sum, and the others are returned."""
    increases = increases[increases.duplicated("job", keep=False)].sort_values(["moment", "id"])
    sums = increases.groupby("job").agg(
        row=("id", "last"), read=("read_bytes", "sum"), written=("write_bytes", "sum")
    )
    if len(sums):
        total = update(measurements).where(_own.id == bindparam("row"))
        total = total.values(read_bytes=bindparam("read"), write_bytes=bindparam("written"))
        site.connection.execute(
            total, [dict(zip(map(str, sums), row, strict=True)) for row in sums.itertuples(index=False)]
        )
    return increases["id"][~increases["id"].isin(sums["row"])]
