"""Merges all the records of a job into one row. Nothing here depends on the order of its input."""

import numpy as np
import pandas as pd

from jobcast.ingest.batches import DELETIONS, STEPS
from jobcast.jobs import (
    FINAL_STATES,
    GPU_USE_COLUMNS,
    LATER_COLUMNS,
    SUBMISSION_COLUMNS,
    USAGE_COLUMNS,
    Mask,
    Rows,
)

SCHEDULER = "scheduler"

# The ids by which a script or a measurement may name a job, the most specific first.
ID_COLUMNS = ("job_id", "monitor_id", "array_id")

# Most trusted first. A scheduler's disk counters include caches and pipes, so file-system figures beat them.
# Colmet samples, so it misses short threads, and its memory is an estimate.
_IO_ORDER = ("lustre", "darshan", "colmet-lustre", "colmet", SCHEDULER, STEPS)
PRECEDENCE: dict[str, tuple[str, ...]] = dict.fromkeys(USAGE_COLUMNS, (SCHEDULER, STEPS, "colmet"))
PRECEDENCE |= {"read_bytes": _IO_ORDER, "write_bytes": _IO_ORDER, "mem_max_node_bytes": (SCHEDULER, STEPS)}

# Enough for a wrong time zone, and far less than ids take to come round again.
MATCH_SECONDS = 86400.0


def ids_of(jobs: pd.DataFrame) -> list[str]:
    """Every distinct id that these jobs go by."""
    ids: list[str] = pd.concat([jobs[name] for name in ID_COLUMNS]).dropna().unique().tolist()
    return ids


def merge_records(records: pd.DataFrame) -> pd.DataFrame:
    """One row for each `job`, as `id`: the request from its earliest state, and the rest from its latest."""
    shared = records["job"].duplicated(keep=False).to_numpy()
    if shared.all():
        return _consistent(_merged(records))
    jobs = (
        pd.concat([_alone(records[~shared]), _merged(records[shared])]) if shared.any() else _alone(records)
    )
    return _consistent(jobs.sort_values("id", ignore_index=True))


def unchanged(records: pd.DataFrame, jobs: pd.DataFrame) -> Rows:
    """The ids of the merged `jobs` that are just as their only record has them."""
    only = records[["job", "state"]].drop_duplicates("job", keep=False)
    states = jobs["state"].take(np.searchsorted(jobs["id"], only["job"]))
    same = states.fillna("").array == only["state"].fillna("").array
    return np.asarray(only["job"].to_numpy()[same], dtype=np.int64)


def _alone(records: pd.DataFrame) -> pd.DataFrame:
    """What `_merged` gives for a job's only record, as most are."""
    jobs = {"id": records["job"]}
    for name in (*SUBMISSION_COLUMNS, *LATER_COLUMNS):
        jobs[name] = records[name]
        if name in USAGE_COLUMNS:
            jobs[f"{name}_source"] = records["source"].where(records[name].notna())
    return pd.DataFrame(jobs, copy=False)


def _merged(records: pd.DataFrame) -> pd.DataFrame:
    records = _without_earlier_runs(records.reset_index(drop=True))
    records["mem_max_node_bytes"] = records["mem_max_node_bytes"].mask(_lacks_memory(records))
    latest, earliest = orders(records)
    limit = records["limit_seconds"]
    # A job that had no limit at first did not ask for the one that it was given later.
    records["requested_seconds"] = records["requested_seconds"].fillna(limit.where(limit == np.inf))
    ids, starts = np.unique(records["job"].to_numpy()[latest], return_index=True)

    def last_known(name: str, order: Rows) -> Rows:
        places = np.where(records[name].notna().to_numpy()[order], np.arange(len(order)), -1)
        found = np.maximum.reduceat(places, starts)
        return np.where(found < 0, -1, order[found])

    jobs = {"id": ids}
    for name in (*SUBMISSION_COLUMNS, *LATER_COLUMNS):
        # A later record's other times help to place a submit time that falls in a repeated hour.
        rows = last_known(name, latest if name in LATER_COLUMNS or name == "submit" else earliest)
        jobs[name] = records[name].array.take(rows, allow_fill=True)
        if name in USAGE_COLUMNS:
            jobs[f"{name}_source"] = records["source"].array.take(rows, allow_fill=True)
    return pd.DataFrame(jobs).replace({"requested_seconds": {np.inf: np.nan}})


def _consistent(jobs: pd.DataFrame) -> pd.DataFrame:
    state = jobs["state"].mask(jobs["start"].notna() & (jobs["state"] == "pending"), "running")
    state = state.mask(jobs["end"].notna() & ~state.isin(FINAL_STATES))
    return jobs.assign(state=state, monitor_id=jobs["raw_id"].fillna(jobs["job_id"]))


def orders(records: pd.DataFrame) -> tuple[Rows, Rows]:
    """The rows by job, twice: with each job's latest record last, and with its earliest last."""
    finished = records["end"].notna() | records["state"].isin(FINAL_STATES)
    running = records["start"].notna() | (records["state"] == "running")
    stage = np.where(finished, 2, np.where(running, 1, 0))
    listed, end = records["listed_at"], records["end"].fillna(-np.inf)
    known = records[[*SUBMISSION_COLUMNS, *LATER_COLUMNS]].notna().sum(axis=1)
    usage = records[list(USAGE_COLUMNS)].sum(axis=1)
    ties = pd.factorize(records["source"], sort=True)[0], records["digest"]
    # Of two records that nothing puts in order, the longer limit is taken as the later: that ends no job early.
    limit = records["limit_seconds"].fillna(0)
    latest = np.lexsort((*ties, limit, usage, known, listed.fillna(np.inf), end, stage, records["job"]))
    earliest = np.lexsort((*ties, -limit, known, -listed.fillna(np.inf), -stage, records["job"]))
    return latest, earliest


def _lacks_memory(records: pd.DataFrame) -> "pd.Series[bool]":
    """Where another record of the same run has a higher peak, as when an export left out the early steps."""
    highest = records.groupby(["job", "end"], dropna=False)["mem_max_bytes"].transform("max")
    return records["mem_max_bytes"] < 0.99 * highest


def _without_earlier_runs(records: pd.DataFrame) -> pd.DataFrame:
    """PBS and LSF rerun a job under the same submit time. How an aborted run ended says nothing of the next."""
    last_start = records.groupby("job")["start"].transform("max")
    earlier = (records["start"] < last_start) & (records["state"] == "requeued")
    return records.assign(**{name: records[name].mask(earlier) for name in LATER_COLUMNS})


def match(measurements: pd.DataFrame, jobs: pd.DataFrame) -> pd.DataFrame:
    """Pairs the `row` of each usage measurement with the `id` of the attempt that was nearest in time."""
    asked = measurements[["monitor_id", "moment"]].assign(row=np.arange(len(measurements)))
    pairs = asked.merge(jobs[["monitor_id", "id", "submit", "start", "end"]], on="monitor_id")
    before = pairs["start"].fillna(pairs["submit"]) - pairs["moment"]
    after = pairs["moment"] - pairs["end"].fillna(np.inf)
    pairs["distance"] = np.maximum(np.maximum(before, after), 0)
    pairs = pairs[pairs["distance"] <= MATCH_SECONDS]
    nearest = pairs.sort_values(["distance", "submit"], ascending=[True, False]).drop_duplicates("row")
    return nearest[["row", "id"]]


def match_scripts(measurements: pd.DataFrame, jobs: pd.DataFrame) -> pd.DataFrame:
    """A script belongs to every attempt with its id, and to every task of an array with its id."""
    asked = measurements[["monitor_id", "moment"]].assign(row=np.arange(len(measurements)))
    by_name = [
        asked.merge(jobs[["id", "submit"]].assign(monitor_id=jobs[name], rank=rank), on="monitor_id")
        for rank, name in enumerate(ID_COLUMNS)
    ]
    return pd.concat(by_name, ignore_index=True)


def with_measurements(jobs: pd.DataFrame, measurements: pd.DataFrame) -> pd.DataFrame:
    """`jobs` must hold every attempt that shares a monitor's id with one of them."""
    jobs = jobs.set_index("id", drop=False).rename_axis(index=None)
    is_script: Mask = measurements["script"].notna().to_numpy()
    scripts, usage = measurements[is_script], measurements[~is_script]

    # Where an id came round again, a job's script is the first one exported after it was submitted.
    pairs = match_scripts(scripts, jobs)
    pairs["script"] = scripts["script"].array.take(pairs["row"].to_numpy())
    pairs["stale"] = pairs["moment"] < pairs["submit"]
    pairs["distance"] = (pairs["moment"] - pairs["submit"]).abs()
    chosen = pairs.sort_values(["stale", "rank", "distance", "script"]).drop_duplicates("id")
    jobs.loc[chosen["id"].to_numpy(), "script"] = chosen["script"].array

    pairs = match(usage, jobs)
    usage = usage.take(pairs["row"].to_numpy()).assign(id=pairs["id"].to_numpy())
    deleted = usage[usage["source"] == DELETIONS].groupby("id")["moment"].min()
    deleted = deleted[(jobs.loc[deleted.index, "state"] == "pending").to_numpy()]
    jobs.loc[deleted.index, "end"] = np.maximum(deleted, jobs.loc[deleted.index, "submit"])
    jobs.loc[deleted.index, "state"] = "cancelled"

    totals = _totals(usage)
    recorded_peaks = jobs[["mem_max_bytes", "gpu_peak_share", "gpu_mem_max_bytes"]].copy()
    # A record with a mean is from a monitor that measures each GPU, which steps cannot improve on.
    recorded_peaks.loc[jobs["gpu_busy_share"].notna(), "gpu_mem_max_bytes"] = np.nan
    for name, order in PRECEDENCE.items():
        own = jobs[name].notna()
        for source in reversed(order):
            if source != SCHEDULER:
                figures = totals.loc[totals["source"] == source].set_index("id")[name].dropna()
                if order.index(source) > order.index(SCHEDULER):
                    figures = figures[~own[figures.index].to_numpy()]
                jobs.loc[figures.index, name] = figures
                jobs.loc[figures.index, f"{name}_source"] = source

    # Where a job's record and its steps in another file disagree, neither saw every step.
    step_peaks = totals[totals["source"] == STEPS].set_index("id").reindex(jobs.index)
    disagree = (step_peaks["mem_max_bytes"] - recorded_peaks["mem_max_bytes"]).abs() > 0
    jobs.loc[disagree, ["mem_max_node_bytes", "mem_max_node_bytes_source"]] = np.nan
    for name in recorded_peaks.columns:
        larger = step_peaks[name] > recorded_peaks[name]
        jobs.loc[larger, name], jobs.loc[larger, f"{name}_source"] = step_peaks[name][larger], STEPS
    return jobs.reset_index(drop=True)


def _totals(usage: pd.DataFrame) -> pd.DataFrame:
    """Each source's figures for each job. A sum that lacks one of its parts is unknown."""
    keys = ["id", "source", "part"]
    by_part = usage.sort_values(["cpu_seconds", "mem_avg_bytes"]).groupby(keys)
    parts = by_part[list(USAGE_COLUMNS)].max()
    parts["mem_avg_bytes"] = by_part["mem_avg_bytes"].last()
    for way in ("read", "write"):
        whole = by_part[f"{way}_bytes"].count() == by_part.size()
        parts[f"{way}_bytes"] = (parts[f"{way}_bytes"] - by_part[f"{way}_base"].min().fillna(0)).where(whole)
    by_source = parts.groupby(["id", "source"])
    totals = by_source.sum(min_count=1)
    for name in ("read_bytes", "write_bytes", "mem_max_node_bytes"):
        totals[name] = totals[name].where(by_source[name].count() == by_source.size())
    totals[list(GPU_USE_COLUMNS)] = by_source[list(GPU_USE_COLUMNS)].max()
    return totals.reset_index()
