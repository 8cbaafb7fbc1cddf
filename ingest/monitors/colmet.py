"""Colmet's HDF5 files, read in slices so that a file of any size fits.

Counters carry on from file to file, so each row that this yields says where one host's counters stood for
one job. The store takes each host's greatest and adds the hosts up.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jobcast.ingest.batches import COURSE_SECONDS, Batch, typed_rows
from jobcast.ingest.source import Source

_SLICE_BYTES = 16 * 2**20
_SAMPLES_AT_ONCE = 200_000
_TASK_COLUMNS = ("timestamp", "ac_utime", "ac_stime", "ac_etime", "coremem", "read_bytes", "write_bytes")
_LUSTRE_COLUMNS = (
    "timestamp",
    "lustre_bytes_read",
    "lustre_bytes_write",
    "lustre_nb_read",
    "lustre_nb_write",
)
_WAYS = ("read", "write")

# No request is this large. Lustre 2.14 put a sum of squares where Colmet looks for the sum.
_LARGEST_OPERATION_BYTES = 2**31

# For each host, when each job was first and last seen on it.
_Windows = dict[bytes, dict[str, tuple[float, float]]]


def is_hdf5(source: Source) -> bool:
    return source.magic.startswith(b"\x89HDF\r\n\x1a\n")


def read_colmet(source: Source) -> Iterator[Batch]:
    import h5py

    windows: _Windows = defaultdict(dict)
    try:
        with source.as_path() as path, h5py.File(path, "r", locking=False) as file:
            # HDF5 would let its cache of the groups' headers grow to hundreds of megabytes.
            cache = file.id.get_mdc_config()
            cache.max_size = cache.initial_size = cache.min_size = 2**20
            file.id.set_mdc_config(cache)
            node_wide: list[Any] = []
            for samples in _task_samples(_job_tables(source, file, node_wide)):
                yield Batch("usage", _task_usage(samples, windows, source.settings.colmet_memory))
            for table in node_wide:
                yield _lustre_usage(source, table, windows)
    except (OSError, RuntimeError, KeyError, ValueError, TypeError, IndexError, OverflowError) as error:
        cause = "it is cut short, damaged or still being written"
        if re.search("plugin|filter.*regist|open directory", str(error)):
            cause = "its compression needs an HDF5 plugin: set HDF5_PLUGIN_PATH, or have Colmet use zlib"
        raise source.error(
            f"the file cannot be read as Colmet's HDF5: {cause} ({str(error)[:160]})"
        ) from None


def _job_tables(source: Source, file: Any, node_wide: list[Any]) -> Iterator[tuple[str, Any]]:
    """Each job's taskstats. `/job_0` is not a job: its Lustre tables go in `node_wide`."""
    import h5py

    def members(group: Any) -> Iterator[tuple[str, Any]]:
        for name in group:
            if isinstance(group.get(name, getlink=True), h5py.HardLink):
                yield name, group[name]

    found, total_bytes = False, 0
    for name, group in members(file):
        if not re.fullmatch(r"job_\d+", name) or not isinstance(group, h5py.Group):
            continue
        for _, table in members(group):
            # Up to 0.5.3 every table is called `metrics`, so its columns tell its kind in both layouts.
            columns = set(table.dtype.names or ()) if isinstance(table, h5py.Dataset) else set()
            is_tasks, is_lustre = "ac_utime" in columns and name != "job_0", "lustre_bytes_read" in columns
            if not (is_tasks or is_lustre):
                continue
            if lacking := {"hostname", *(_TASK_COLUMNS if is_tasks else _LUSTRE_COLUMNS)} - columns:
                raise source.error(f"{table.name} lacks the columns {', '.join(sorted(lacking))}")
            found, total_bytes = True, total_bytes + table.nbytes
            if total_bytes > source.settings.max_file_bytes:
                limit = f"{source.settings.max_file_bytes:,} bytes (ingest.max_file_bytes)"
                raise source.error(f"the file's tables expand past the limit of {limit}")
            if is_tasks:
                yield name.removeprefix("job_"), table
            else:
                node_wide.append(table)
    if not found:
        raise source.error("the file has no Colmet table of taskstats or lustrestats under a group /job_ID")


def _slices(table: Any, names: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    step = max(1, _SLICE_BYTES // table.dtype.itemsize)
    for begin in range(0, len(table) if table.id.get_storage_size() else 0, step):
        rows = table[begin : begin + step]
        part: dict[str, Any] = {name: np.where(rows[name] < 0, np.nan, rows[name]) for name in names}
        for name in {"hostname", "involved_jobs"} & set(rows.dtype.names):
            codes, values = pd.factorize(np.array(rows[name].tolist(), dtype=object))
            part[name] = values[codes]
        yield part


def _task_samples(tables: Iterator[tuple[str, Any]]) -> Iterator[pd.DataFrame]:
    held: list[dict[str, Any]] = []
    count = 0

    def together() -> pd.DataFrame:
        return pd.DataFrame({name: np.concatenate([part[name] for part in held]) for name in held[0]})

    for job, table in tables:
        for part in _slices(table, _TASK_COLUMNS):
            part.pop("involved_jobs", None)
            held.append(part | {"job": np.full(len(part["timestamp"]), job, dtype=object)})
            count += len(part["timestamp"])
            if count >= _SAMPLES_AT_ONCE:
                samples = together()
                yield samples
                # The job may go on in the next slice, whose first differences need these.
                last = samples[samples["job"] == job].drop_duplicates("hostname", keep="last")
                held, count = [{name: last[name].to_numpy() for name in last.columns}], 0
    if count:
        yield together()


def _task_usage(samples: pd.DataFrame, windows: _Windows, memory: str) -> pd.DataFrame:
    """`coremem` over CPU time is the mean size of one process. With `ranks`, each busy core is a process."""
    samples = samples.sort_values("timestamp", kind="stable")
    samples["cpu"] = samples["ac_utime"] + samples["ac_stime"]
    by_host = samples.groupby(["job", "hostname"], sort=False)
    busy_cores = samples["cpu"] / samples["ac_etime"].where(samples["ac_etime"] > 0)
    bytes_per_unit = 2.0**20 * (busy_cores.clip(lower=1).fillna(1) if memory == "ranks" else 1)
    grown = by_host[["cpu", "coremem"]].diff()
    samples["mean"] = samples["coremem"] / samples["cpu"].where(samples["cpu"] > 0) * bytes_per_unit
    samples["now"] = grown["coremem"] / grown["cpu"].where(grown["cpu"] > 0) * bytes_per_unit
    # A daemon's restart zeroes the counters and then recounts, so the greatest is the total.
    samples["mean"] = samples["mean"].where(samples["cpu"] == by_host["cpu"].transform("max"))
    hosts = (
        samples.groupby(["job", "hostname"], sort=False)
        .agg(
            first=("timestamp", "min"),
            last=("timestamp", "max"),
            cpu=("cpu", "max"),
            mem_avg_bytes=("mean", "last"),
            peak=("now", "max"),
            read_bytes=("read_bytes", "max"),
            write_bytes=("write_bytes", "max"),
        )
        .join(_courses(samples))
        .reset_index()
    )
    for job, host, first, last in hosts[["job", "hostname", "first", "last"]].itertuples(index=False):
        windows[host][job] = (windows[host].get(job, (first, last))[0], last)
    # A host's first sample is all zeros: alone, it measures nothing.
    idle = (hosts["first"] == hosts["last"]) & ~(hosts["cpu"] > 0)
    hosts = hosts.assign(
        cpu_seconds=hosts["cpu"] / 1e6, mem_max_bytes=np.fmax(hosts["peak"], hosts["mem_avg_bytes"])
    )
    return _rows("colmet", hosts[~idle].round({"mem_avg_bytes": 0, "mem_max_bytes": 0}))


def _course_points(samples: pd.DataFrame) -> pd.DataFrame:
    """Of samples in order of time, each job's last on each host in each step of a course."""
    points = samples[["job", "hostname", "timestamp", "read_bytes", "write_bytes"]]
    points = points.assign(step=np.ceil(points["timestamp"] / COURSE_SECONDS)).dropna(subset="step")
    return points.drop_duplicates(["job", "hostname", "step"], keep="last")


def _courses(samples: pd.DataFrame) -> "pd.Series[str]":
    """By job and host."""
    points, courses = _course_points(samples), defaultdict(list)
    for job, host, moment, read, written, _ in zip(*(points[name].tolist() for name in points), strict=True):
        courses[job, host].append(f"{moment:.0f} {read:.0f} {written:.0f}")
    index = pd.MultiIndex.from_tuples(list(courses), names=["job", "hostname"])
    return pd.Series([" ".join(course) for course in courses.values()], index, "str", "course")


def _rows(source: str, hosts: pd.DataFrame) -> pd.DataFrame:
    names = [name.decode(errors="replace").replace("\0", "") or "?" for name in hosts["hostname"]]
    texts = [f"/job_{job} on {name}" for job, name in zip(hosts["job"], names, strict=True)]
    moment = (hosts["first"] + hosts["last"]) / 2
    return typed_rows(
        "usage", hosts.assign(source=source, monitor_id=hosts["job"], part=names, moment=moment, text=texts)
    )


def _lustre_usage(source: Source, table: Any, windows: _Windows) -> Batch:
    """The counters are the node's, so they give a job's bytes only if none moved while it shared the node."""
    per_job: list[pd.DataFrame] = []
    points, per_minute, last, part = [], [], pd.DataFrame(), ""
    for columns in _slices(table, _LUSTRE_COLUMNS):
        samples = pd.concat([last, pd.DataFrame(columns)], ignore_index=True).sort_values(
            "timestamp", kind="stable"
        )
        part = part or f"{samples['timestamp'].iloc[0]} {samples['hostname'].min()!r}"
        last = samples.drop_duplicates("hostname", keep="last")
        grown = samples.groupby("hostname")[list(_LUSTRE_COLUMNS[1:])].diff()
        moved = pd.DataFrame({f"{way}_bytes": grown[f"lustre_bytes_{way}"] for way in _WAYS})
        squares = np.logical_or.reduce(
            [
                counts[f"lustre_bytes_{way}"]
                > _LARGEST_OPERATION_BYTES * counts[f"lustre_nb_{way}"].clip(lower=1)
                for counts in (samples, grown)
                for way in _WAYS
            ]
        )
        if squares.any():
            source.findings.note(
                "The Lustre counters were not used, because they are sums of squares and not bytes. "
                "Colmet records them so on Lustre 2.14 and later."
            )
            return Batch("usage", typed_rows("usage", []))
        fell = (moved < 0).any(axis=1)
        minute = (np.ceil(samples["timestamp"] / 60) - 1) * 60
        per_minute.append(moved[~fell].dropna().groupby(minute.rename("start")).sum())
        involved = _involved(samples, windows)
        invalid = fell | ((involved.map(len) > 1) & (moved > 0).any(axis=1))
        held = samples.drop(columns="involved_jobs", errors="ignore").assign(job=involved, invalid=invalid)
        counters = {f"{way}_{end}": held[f"lustre_bytes_{way}"] for way in _WAYS for end in ("base", "bytes")}
        held = held.assign(first=held["timestamp"], last=held["timestamp"], **counters).explode("job")
        held = held.dropna(subset="job").reset_index(drop=True)
        per_job = [_extremes(pd.concat([*per_job, held]))]
        # What came before the job shared its node is still good.
        spoilt = held.groupby(["job", "hostname"])["invalid"].cummax()
        points.append(_course_points(held.assign(read_bytes=held["read_bytes"].mask(spoilt))))
    if not per_job:
        return Batch("usage", typed_rows("usage", []))
    seen = [(job, host, *window) for host, jobs in windows.items() for job, window in jobs.items()]
    # A host with no Lustre rows leaves its job's sum unknown.
    hosts = pd.concat([per_job[0], pd.DataFrame(seen, columns=["job", "hostname", "first", "last"])])
    hosts = hosts[hosts["job"].isin(per_job[0]["job"])].drop_duplicates(["job", "hostname"])
    for way in _WAYS:
        hosts[f"{way}_bytes"] = hosts[f"{way}_bytes"].where(hosts["invalid"].eq(False))
    hosts = hosts.join(_courses(pd.concat(points)), on=["job", "hostname"])
    io = pd.concat(per_minute).groupby("start").sum().reset_index()
    io = io[io["start"].between(0, 2**32)]
    return Batch(
        "usage",
        _rows("colmet-lustre", hosts),
        io=io.assign(end=io["start"] + 60, source="colmet-lustre", part=part),
    )


def _extremes(samples: pd.DataFrame) -> pd.DataFrame:
    least, greatest = ["first", "read_base", "write_base"], ["last", "read_bytes", "write_bytes", "invalid"]
    ways = dict.fromkeys(least, "min") | dict.fromkeys(greatest, "max")
    return samples.groupby(["job", "hostname"], as_index=False).agg(ways)


def _involved(samples: pd.DataFrame, windows: _Windows) -> "pd.Series[Any]":
    """The jobs on the node at each sample. Before 0.6.1 only their own tables tell."""
    if "involved_jobs" in samples:
        lists = {
            raw: [str(job) for job in json.loads(raw or b"[]")] for raw in samples["involved_jobs"].unique()
        }
        return samples["involved_jobs"].map(lists.__getitem__)
    present = [
        [job for job, (first, last) in windows.get(host, {}).items() if first <= moment <= last]
        for host, moment in zip(samples["hostname"], samples["timestamp"], strict=True)
    ]
    return pd.Series(present, index=samples.index, dtype=object)
