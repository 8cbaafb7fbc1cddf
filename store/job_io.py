"""What running jobs had read and written by a moment, from Lustre's job_stats and from Colmet.

Only those jobs' measurements are read, so the cost does not grow with the site's history.
"""

import numpy as np
import pandas as pd
from sqlalchemy import Connection, Engine, Integer, cast, func, select

from jobcast.ingest.batches import COURSE_SECONDS
from jobcast.store.database import consistent_view
from jobcast.store.frames import among, read_frame
from jobcast.store.schema.jobs import lustre_dumps, measurements, sites
from jobcast.store.sites import site_info

_BYTES = ["read_bytes", "write_bytes"]
_COLUMNS = ["job", "at", *_BYTES]
_CLOCK_SKEW_SECONDS = 60
# Before this, the database adds a job's dumps up by the hour, or a job of a week would have thousands.
_DETAILED_SECONDS = 13 * 3600
_own = measurements.c


def load_job_io(engine: Engine, site: str, running: pd.DataFrame, moment: float) -> pd.DataFrame:
    """The bytes that each measured `job` (a label of `running`) had moved since its start, `at` each measurement.

    `running` has `job_id`, `raw_id` and `start`. The rows are in order of job and time. A job's first is its start,
    and its last is the latest measurement that was taken by `moment`. Each job has one source, the most trusted.
    """
    names = running["raw_id"].astype("str").fillna(running["job_id"].astype("str"))
    jobs = pd.DataFrame({"monitor_id": names.array, "start": running["start"].to_numpy(np.float64)})
    jobs = jobs[jobs["start"] <= moment].reset_index(names="job")
    site_id = site_info(engine, site).id
    with consistent_view(engine) as connection:
        found = _measurements(connection, site_id, jobs["monitor_id"].unique().tolist(), moment)
        last_dump = _last_dump(connection, site_id, moment) if len(found) else -np.inf
    found = found.merge(jobs, on="monitor_id")
    # Anything earlier is of another attempt, or of another job that had this id.
    found = found[found["moment"] >= found["start"] - _CLOCK_SKEW_SECONDS]
    is_lustre = found["source"] == "lustre"
    lustre = _lustre_increases(found[is_lustre], last_dump)
    colmet = _colmet_increases(found[~is_lustre & ~found["job"].isin(lustre["job"])], moment)
    parts = [lustre, colmet]
    if len(lustre):
        # job_stats has these jobs under their ids, and has nothing new for a job that did nothing.
        watched = jobs[(jobs["start"] < last_dump) & ~jobs["job"].isin(colmet["job"])]
        parts.append(watched[["job"]].assign(at=last_dump))
    increases = pd.concat(parts)
    starts = jobs[jobs["job"].isin(increases["job"])].rename(columns={"start": "at"})
    sums = pd.concat([increases, starts])[_COLUMNS].groupby(["job", "at"]).sum()
    course = sums.groupby("job").cumsum().astype("float64").reset_index()
    return course.assign(job=running.index.take(course["job"].to_numpy(np.int64)))


def _measurements(connection: Connection, site_id: int, names: list[str], moment: float) -> pd.DataFrame:
    """A Lustre row's `part` begins with the time of its dump, so it can be compared with a time as text."""
    named = _own.site_id == site_id, among(connection, _own.monitor_id, names)
    is_lustre, detailed_since = _own.source == "lustre", f"{moment - _DETAILED_SECONDS:.0f}"
    is_recent = is_lustre & (_own.part >= detailed_since) & (_own.part < f"{moment + 2:.0f}")
    columns = _own["source", "monitor_id", "part", "moment", *_BYTES, "read_base", "write_base", "course"]
    detailed = select(*columns).where(*named, is_recent | _own.source.in_(["colmet-lustre", "colmet"]))
    latest = (func.max(_own[name]).label(name) for name in ("part", "moment"))
    hours = (
        select(_own.source, _own.monitor_id, *latest, *(func.sum(_own[name]).label(name) for name in _BYTES))
        .where(*named, is_lustre, _own.part < detailed_since)
        .group_by(_own.source, _own.monitor_id, cast(_own.moment / 3600, Integer))
    )
    return pd.concat([read_frame(connection, query) for query in (detailed, hours)], ignore_index=True)


def _last_dump(connection: Connection, site_id: int, moment: float) -> float:
    """Pruning adds up a finished job's increases, so a moment among the pruned dumps has none."""
    pruned_until = connection.scalar(select(sites.c.dumps_pruned_until).where(sites.c.id == site_id))
    taken_at = lustre_dumps.c.taken_at
    last = connection.scalar(
        select(func.max(taken_at)).where(lustre_dumps.c.site_id == site_id, taken_at <= moment)
    )
    return -np.inf if last is None or moment < (pruned_until or -np.inf) else float(last)


def _lustre_increases(rows: pd.DataFrame, last_dump: float) -> pd.DataFrame:
    """A row's `moment` is the job's last activity, but it was known only at its dump."""
    codes, parts = pd.factorize(rows["part"])
    at = np.array([part.partition(" ")[0] for part in parts], dtype=np.float64)[codes]
    return rows.assign(at=at).loc[(at > rows["start"]) & (at <= last_dump), _COLUMNS]


def _colmet_increases(rows: pd.DataFrame, moment: float) -> pd.DataFrame:
    """A node's Lustre counters are used if all the job's nodes have them, and else the tasks' own."""
    host = ["job", "source", "part"]
    first_at = rows["course"].str.extract(r"^(\d+)", expand=False).astype("float64")
    rows = rows[first_at.fillna(rows["moment"]) <= moment]
    rows = rows.assign(**{f"{way}_base": rows[f"{way}_base"].fillna(0) for way in ("read", "write")})
    bases = rows.groupby(host)[["read_base", "write_base"]].transform("min")
    kept = rows["course"].notna().to_numpy()
    rows, bases = rows[kept], bases[kept]
    numbers = np.array(" ".join(rows["course"]).split(), dtype=np.float64).reshape(-1, 3)
    owners = np.repeat(np.arange(len(rows)), (rows["course"].str.count(" ").to_numpy(np.int64) + 1) // 3)
    points = rows[[*host, "start"]].take(owners).reset_index(drop=True).assign(at=numbers[:, 0])
    points[_BYTES] = numbers[:, 1:] - bases.to_numpy()[owners]
    points = points[(points["at"] > points["start"]) & (points["at"] <= moment)].sort_values("at")

    is_node_wide = points["source"] == "colmet-lustre"
    unknown = points[_BYTES].isna().any(axis=1).groupby([points["job"], points["source"]]).transform("any")
    hosts = points.groupby(["job", "source"])["part"].transform("nunique")
    usable = ~unknown & (~is_node_wide | (hosts == points.groupby("job")["part"].transform("nunique")))
    points = points[usable & (is_node_wide | ~points["job"].isin(points["job"][usable & is_node_wide]))]

    # A daemon's restart zeroes the counters and then recounts, so the greatest so far is the total.
    hosts_of = [points[name] for name in host]
    totals = points[_BYTES].groupby(hosts_of).cummax()
    points[_BYTES] = totals - totals.groupby(hosts_of).shift(fill_value=0)
    # The hosts are sampled at slightly different times.
    points["at"] = points.groupby(["job", np.ceil(points["at"] / COURSE_SECONDS)])["at"].transform("max")
    return points[_COLUMNS]
