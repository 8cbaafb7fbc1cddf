"""Makes old ingests final. What they said of jobs passes to one row of `ingests`, the heir, and the rest goes.

The heir's id is its site's id negated, so it comes before every real ingest and can never be undone.
"""

from collections import Counter

from sqlalchemy import ColumnElement, Engine, Table, delete, exists, func, select, update

from jobcast.store.frames import among, upsert
from jobcast.store.io_series import last_measured
from jobcast.store.pruning import measurements as old_measurements
from jobcast.store.pruning import steps
from jobcast.store.pruning.dumps import prune_dumps
from jobcast.store.pruning.records import drop_superseded
from jobcast.store.records import SiteRecords
from jobcast.store.schema.jobs import (
    ingests,
    io_intervals,
    io_samples,
    listings,
    lustre_dumps,
    measurements,
    quarantine,
    records,
    repeats,
    sites,
)
from jobcast.store.sites import site_info

# A poll a minute makes thousands of ingests a day, which are kept for less long than a site's few files.
MANY_INGESTS, MANY_INGESTS_SECONDS = 1_000, 7 * 86_400
INGESTS_A_STEP = 500

KINDS = ("ingests", "records", "quarantined_rows", "lustre_dumps", "measurements", "io_intervals")


def prune_ingests(
    engine: Engine, site: str, before: float, now: float, unmatched_before: float = 0
) -> Counter[str]:
    """Returns how many of each of `KINDS` went. A measurement of no job goes if it came before `unmatched_before`."""
    site_id, counts = site_info(engine, site).id, Counter(dict.fromkeys(KINDS, 0))
    if through := _make_final(engine, site_id, before, now):

        def review(site: SiteRecords) -> bool:
            gone, more = old_measurements.review_held(site, through, unmatched_before)
            counts["measurements"] += gone
            return more

        steps.in_locked_steps(engine, site_id, lambda site: prune_dumps(site, through, now, counts))
        steps.in_locked_steps(engine, site_id, lambda site: _fold(site, through, counts))
        steps.in_locked_steps(engine, site_id, review)
    return counts


def prune_io_series(engine: Engine, site: str, kept_seconds: float) -> int:
    """Age counts from the series' own end, so a site whose logs have stopped keeps what its forecasts use."""
    info = site_info(engine, site)
    with engine.connect() as connection:
        arrived = connection.scalar(select(func.max(ingests.c.at)).where(ingests.c.site_id == info.id))
    # One row from a wrong clock must not make all the others old.
    if (end := last_measured(engine, site, arrived or 0)) is None:
        return 0
    return sum(
        steps.delete_rows(
            engine,
            table,
            table.c.site_id == info.id,
            table.c.ingest_id + 0 == -info.id,
            own < end - kept_seconds,
        )
        for table, own in ((io_intervals, io_intervals.c.end), (io_samples, io_samples.c.last))
    )


def _make_final(engine: Engine, site_id: int, before: float, now: float) -> int:
    """Returns the last ingest that can not be undone, or 0."""
    this_site = sites.c.id == site_id
    with engine.connect() as connection:
        through = connection.scalar(select(sites.c.pruned_through).where(this_site)) or 0
        own = select(ingests.c.id).where(ingests.c.site_id == site_id, ingests.c.id > through)
        many = connection.scalar(own.order_by(ingests.c.id.desc()).offset(MANY_INGESTS).limit(1)) or 0
        is_old = (ingests.c.at < before) | (ingests.c.id <= many) & (
            ingests.c.at < now - MANY_INGESTS_SECONDS
        )
        # One that is dated in the future, by a wrong clock, must not hold up those after it.
        young = own.where(~is_old, ingests.c.at <= now).order_by(ingests.c.id).limit(1)
        if (first_young := connection.scalar(young)) is not None:
            own = own.where(ingests.c.id < first_young)
        last = connection.scalar(own.where(is_old).order_by(ingests.c.id.desc()).limit(1))
    if last is None:
        return int(through)
    heir = {"id": -site_id, "site_id": site_id, "at": 0, "file": "", "format": "", "generated": False}
    with engine.begin() as connection:
        further = update(sites).where(this_site, func.coalesce(sites.c.pruned_through, 0) < last)
        if connection.execute(further.values(pruned_through=last)).rowcount:
            connection.execute(upsert(engine.dialect, ingests).values(heir).on_conflict_do_nothing())
    return int(last)


def _fold(site: SiteRecords, through: int, counts: Counter[str]) -> bool:
    """One step. The site's newest ingest stays listed, since its report is still shown."""
    connection, heir = site.connection, {"ingest_id": -site.site_id}
    own = select(ingests.c.id).where(ingests.c.site_id == site.site_id, ingests.c.id > 0)
    old = connection.scalars(
        own.where(ingests.c.id <= through).order_by(ingests.c.id).limit(INGESTS_A_STEP)
    ).all()
    if not old:
        return False

    def share(table: Table) -> ColumnElement[bool]:
        return steps.some_of(connection, table, among(connection, table.c.ingest_id, old))

    jobs = connection.scalars(
        update(records).where(share(records)).values(heir).returning(records.c.job)
    ).all()
    counts["records"] += drop_superseded(site, set(jobs), through)

    arrived = select(ingests.c.at).where(ingests.c.id == measurements.c.ingest_id).scalar_subquery()
    moved = update(measurements).where(share(measurements)).values(**heir, held_since=arrived)
    names = connection.scalars(moved.returning(measurements.c.monitor_id)).all()
    counts["measurements"] += old_measurements.compact(site, set(names), through) if names else 0

    moved = update(io_intervals).where(share(io_intervals)).values(heir)
    spans = connection.scalars(moved.returning(io_intervals.c.id)).all()
    counts["io_intervals"] += _drop_repeated_intervals(site, list(spans))

    days = connection.scalars(
        update(io_samples).where(share(io_samples)).values(heir).returning(io_samples.c.id)
    ).all()
    counts["io_intervals"] += _drop_repeated_samples(site, list(days))

    set_aside = connection.execute(delete(quarantine).where(share(quarantine))).rowcount
    counts["quarantined_rows"] += set_aside
    if steps.ROWS_A_STEP in (len(jobs), len(names), len(spans), len(days), set_aside):
        return True

    connection.execute(
        update(lustre_dumps).where(among(connection, lustre_dumps.c.ingest_id, old)).values(heir)
    )
    connection.execute(delete(repeats).where(among(connection, repeats.c.ingest_id, old)))
    _inherit_listing(site, [-site.site_id, *old])
    _inherit_description(site, [-site.site_id, *old])
    newest = connection.scalar(own.order_by(ingests.c.id.desc()).limit(1))
    folded = delete(ingests).where(among(connection, ingests.c.id, old), ingests.c.id != newest)
    counts["ingests"] += connection.execute(folded).rowcount
    return len(old) == INGESTS_A_STEP


def _drop_repeated_intervals(site: SiteRecords, ids: list[int]) -> int:
    """A file that was read again has said them again."""
    span, twin = io_intervals.c, io_intervals.alias("twin").c
    same = [twin[name] == span[name] for name in ("site_id", "source", "part", "start", "end")]
    covers = [twin[name] == span[name] for name in ("read_bytes", "write_bytes")]
    repeated = exists().where(*same, *covers, twin.id < span.id, twin.ingest_id + 0 == -site.site_id)
    own = among(site.connection, span.id, ids), span.source != "lustre"
    return site.connection.execute(delete(io_intervals).where(*own, repeated)).rowcount


def _drop_repeated_samples(site: SiteRecords, ids: list[int]) -> int:
    """The earlier copy goes, since the order of polls counts."""
    day, twin = io_samples.c, io_samples.alias("twin").c
    same = [twin[name] == day[name] for name in ("site_id", "last", "source", "samples")]
    earlier = select(twin.id).where(among(site.connection, day.id, ids), *same, twin.id < day.id)
    earlier = earlier.where(twin.ingest_id + 0 == -site.site_id).correlate(None)
    return site.connection.execute(delete(io_samples).where(day.id.in_(earlier))).rowcount


def _inherit_listing(site: SiteRecords, old: list[int]) -> None:
    """The newest of them is in force, or would be again if all later ones were undone."""
    connection, listed = site.connection, listings.c
    query = select(listed.listed_at, listed.ingest_id, listed.complete_until)
    if found := connection.execute(query.where(among(connection, listed.ingest_id, old))).all():
        newest, complete_until = max(found).ingest_id, max(row.complete_until for row in found)
        connection.execute(
            delete(listings).where(among(connection, listed.ingest_id, old), listed.ingest_id != newest)
        )
        kept = update(listings).where(listed.ingest_id == newest)
        connection.execute(kept.values(ingest_id=-site.site_id, complete_until=complete_until))


def _inherit_description(site: SiteRecords, old: list[int]) -> None:
    """So that the site is described as before: by the last thing given, or else the greatest found."""
    names = [f"{how}_{what}" for how in ("given", "found") for what in ("capacity_cpus", "timezone")]
    query = select(*ingests.c["generated", *names]).where(among(site.connection, ingests.c.id, old))
    rows = site.connection.execute(query.order_by(ingests.c.id)).mappings().all()
    values = {"generated": any(row["generated"] for row in rows)}
    for name in names:
        if said := [row[name] for row in rows if row[name] is not None]:
            values[name] = said[-1] if name.startswith("given") else max(said)
    site.connection.execute(update(ingests).where(ingests.c.id == -site.site_id).values(values))
