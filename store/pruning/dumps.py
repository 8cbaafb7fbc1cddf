"""Deletes old Lustre dumps. What was worked out from them stays, and so does each target's last, to count on from."""

from collections import Counter

from sqlalchemy import case, delete, select, update

from jobcast.store.frames import among, read_frame
from jobcast.store.pruning.measurements import compact
from jobcast.store.records import SiteRecords
from jobcast.store.schema.jobs import ingests, io_intervals, lustre_dumps, lustre_targets, measurements, sites

DUMPS_A_STEP = 20


def prune_dumps(site: SiteRecords, through: int, before: float, counts: Counter[str]) -> bool:
    """One step. It stops short of the first dump that can still be undone, whose neighbours an undo would need."""
    connection, dump, this_site = site.connection, lustre_dumps.c, sites.c.id == site.site_id
    ours = dump.site_id == site.site_id
    until = connection.scalar(select(sites.c.dumps_pruned_until).where(this_site))
    fresh = [ours, dump.taken_at < before, *([] if until is None else [dump.taken_at > until])]
    times = select(dump.taken_at).where(*fresh).order_by(dump.taken_at).limit(DUMPS_A_STEP)
    if not (first_times := connection.scalars(times).all()):
        return False
    query = select(dump.id, dump.taken_at, dump.ingest_id, ingests.c.at).join_from(lustre_dumps, ingests)
    found = read_frame(connection, query.where(*fresh, dump.taken_at <= first_times[-1]))
    old = found[~(found["taken_at"] >= found["taken_at"][found["ingest_id"] > through].min())]
    if old.empty:
        return False

    arrived = dict(zip(old["id"].tolist(), old[["at", "taken_at"]].max(axis=1).tolist(), strict=True))
    counted = update(measurements).where(among(connection, measurements.c.dump_id, old["id"]))
    held_since = case(arrived, value=measurements.c.dump_id)
    counted = counted.values(dump_id=None, ingest_id=-site.site_id, held_since=held_since)
    names = set(connection.scalars(counted.returning(measurements.c.monitor_id)))
    spans = update(io_intervals).where(among(connection, io_intervals.c.dump_id, old["id"]))
    connection.execute(spans.values(dump_id=None, ingest_id=-site.site_id))
    counts["measurements"] += compact(site, names, through)

    until = float(old["taken_at"].max())
    connection.execute(update(sites).where(this_site).values(dumps_pruned_until=until))
    pruned = select(dump.id).where(ours, dump.taken_at <= until)
    series = select(*lustre_targets.c["target", "taken_at", "dump_id"]).where(
        lustre_targets.c.dump_id.in_(pruned)
    )
    ordered = read_frame(connection, series).sort_values(["taken_at", "dump_id"])
    last = among(connection, dump.id, ordered.drop_duplicates("target", keep="last")["dump_id"])
    spare = delete(lustre_dumps).where(ours, dump.taken_at <= until, ~last)
    counts["lustre_dumps"] += connection.execute(spare).rowcount
    return len(old) == len(found) >= DUMPS_A_STEP
