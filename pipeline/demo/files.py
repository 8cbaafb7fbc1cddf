"""Writes a generated site as the files that a real one would have, so that the demo goes through the readers.

sacct gives the requests, CPU time, peak memory and energy, and jobstats' records of GPU use. Colmet gives the mean
memory, and Lustre each job's bytes. A table gives the file system's total.
"""

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jobcast.ingest.monitors.colmet_writer import write_colmet
from jobcast.ingest.monitors.lustre import STAMP
from jobcast.jobs import as_it_stood, cores
from jobcast.pipeline.demo.traffic import job_traffic, total_series
from jobcast.targets import IO_TARGETS

DUMP_SECONDS = 300
_NAMES = ("sacct.txt", "scripts.txt", "colmet.hdf5", "job_stats.txt.gz", "file_system.csv")


def write_site_files(
    jobs: pd.DataFrame,
    folder: Path,
    traffic: pd.DataFrame | None = None,
    span: tuple[float, float] | None = None,
) -> list[Path]:
    """The file system is sampled during `span`, at whose end the files are exported. By default they hold all.

    Job ids must be whole numbers, times whole seconds, and limits whole minutes, as in Slurm.
    """
    folder.mkdir(parents=True, exist_ok=True)
    sacct, scripts, colmet, job_stats, total = paths = [folder / name for name in _NAMES]
    if traffic is None:
        traffic = job_traffic(jobs, np.random.default_rng(0))
    first, last = span or (jobs["start"].min(), jobs["end"].max() + DUMP_SECONDS)
    since, until = first - first % DUMP_SECONDS, last - last % DUMP_SECONDS
    jobs, traffic = as_it_stood(jobs, until), traffic[traffic["minute"] < until]
    sacct.write_text(_sacct(jobs), encoding="utf-8")
    scripts.write_text(_batch_scripts(jobs), encoding="utf-8")
    ran = jobs[jobs["end"] > jobs["start"]].dropna(subset=["cpu_seconds", "mem_avg_bytes"])
    # Colmet's three samples could not agree with Lustre's many, so it has bytes only for the older jobs.
    in_dumps = ran["raw_id"].isin(traffic["entry"].unique())
    write_colmet(ran.assign(**{name: ran[name].mask(in_dumps) for name in IO_TARGETS}), colmet)
    with gzip.open(job_stats, "wt", compresslevel=1) as dumps:
        dumps.writelines(_job_stats(traffic, since, until))
    series = total_series(traffic, since, until).round().astype("int64")
    times = pd.to_datetime(series.pop("minute"), unit="s").dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    series.set_index(times.rename("time")).to_csv(total)
    return paths


def _whole(amounts: Any, unknown: str = "") -> "pd.Series[str]":
    return pd.Series(amounts).round().astype("Int64").astype("str").fillna(unknown)


def _sacct(jobs: pd.DataFrame) -> str:
    jobs = jobs.reset_index(drop=True)
    cpu = jobs["cpu_seconds"].fillna(0)
    job_rows = pd.DataFrame(
        {
            "JobID": jobs["job_id"],
            "JobIDRaw": jobs["raw_id"],
            **{name.title(): jobs[name] for name in ("user", "account")},
            "Partition": jobs["queue"],
            "State": jobs["state"].str.upper(),
            **{name.title(): _whole(jobs[name], "Unknown") for name in ("submit", "start", "end")},
            "TimelimitRaw": _whole(jobs["requested_seconds"] / 60, "UNLIMITED"),
            "ReqNodes": _whole(jobs["nodes"]),
            "ReqCPUS": _whole(jobs["cpus"]),
            "AllocCPUS": _whole(cores(jobs)),
            "ReqTRES": ("gres/gpu=" + _whole(jobs["gpus"])).where(jobs["gpus"] > 0, ""),
            "ReqMem": (_whole(jobs["requested_memory_bytes"] / 2**20, "0")) + "M",
            "TotalCPU": [f"{s // 3600:02.0f}:{s % 3600 // 60:02.0f}:{s % 60:06.3f}" for s in cpu],
            "AllocNodes": _whole(jobs["nodes"]),
            **dict.fromkeys(("NTasks", "TRESUsageInTot", "TRESUsageInMax"), ""),
            "Exclusive": np.where(jobs["energy_joules"].notna(), "NODE", "NO"),
            "ConsumedEnergyRaw": _whole(jobs["energy_joules"], "0"),
            "AdminComment": [_jobstats(job) for job in jobs.itertuples()],
            "WorkDir": jobs["workdir"],
            "JobName": jobs["name"],
            "SubmitLine": jobs["interactive"].map({0.0: "sbatch job.sh", 1.0: "salloc"}),
        }
    )
    # A job has one step, with a task on each node.
    step = np.where(jobs["nodes"] > 1, "0", "batch")
    gpu_peak = (",gres/gpuutil=" + _whole(100 * jobs["gpu_peak_share"] * jobs["gpus"])).where(
        jobs["gpu_peak_share"].notna(), ""
    )
    steps = job_rows[["State", "Start", "End", "TotalCPU", "AllocNodes"]].assign(
        JobID=jobs["job_id"] + "." + step,
        JobIDRaw=jobs["raw_id"] + "." + step,
        NTasks=job_rows["AllocNodes"],
        Submit=job_rows["Start"],
        TRESUsageInTot="mem=" + _whole(jobs["mem_max_bytes"], "0") + gpu_peak,
        TRESUsageInMax="mem=" + _whole(jobs["mem_max_node_bytes"], "0"),
        JobName=np.where(step == "batch", step, "srun"),
    )
    rows = (
        pd.concat([job_rows, steps[jobs["end"].notna()]]).sort_index(kind="stable").astype("str").fillna("")
    )
    return "".join("|".join(row) + "\n" for row in [list(rows.columns), *rows.to_numpy().tolist()])


def _jobstats(job: Any) -> str:
    """Of a job on one node, whose GPUs were all equally busy."""
    if np.isnan(job.gpu_busy_share):
        return ""
    gpus = range(int(job.gpus))
    node = {
        "total_time": job.cpu_seconds,
        "used_memory": job.mem_max_bytes,
        "gpu_utilization": dict.fromkeys(gpus, round(100 * job.gpu_busy_share, 1)),
        "gpu_used_memory": dict.fromkeys(gpus, job.gpu_mem_max_bytes),
    }
    record = json.dumps({"nodes": {"gpu01": node}, "total_time": job.end - job.start, "gpus": len(gpus)})
    return f"JS1:{base64.b64encode(gzip.compress(record.encode(), mtime=0)).decode()}"


def _batch_scripts(jobs: pd.DataFrame) -> str:
    scripts = zip(jobs["job_id"], jobs["script"].fillna("NONE\n"), strict=True)
    return "".join(f"Batch Script for {job_id}\n{'-' * 80}\n{script}\n" for job_id, script in scripts)


def _job_stats(traffic: pd.DataFrame, since: float, until: float) -> Iterator[str]:
    """An entry is in each dump before which it was active. Its counters go on from where they were."""
    dump = ((traffic["minute"] // DUMP_SECONDS + 1) * DUMP_SECONDS).clip(lower=since).rename("dump")
    sums = dict.fromkeys(IO_TARGETS, "sum") | {"until": "max"}
    entries = traffic.groupby([dump, "entry"]).agg(sums).astype("int64")
    entries[list(IO_TARGETS)] = entries.groupby("entry")[list(IO_TARGETS)].cumsum()
    texts: dict[float, str] = defaultdict(str)
    for (taken_at, entry), read, written, active in entries.itertuples():
        texts[taken_at] += (
            f"- job_id:          {entry}\n  snapshot_time:   {active}\n"
            f"  read_bytes:      {_counter(read)}\n  write_bytes:     {_counter(written)}\n"
        )
    for now in range(int(since), int(until) + 1, DUMP_SECONDS):
        yield f"{STAMP}{now}\nobdfilter.scratch-OST0000.job_stats=\njob_stats:\n{texts[now]}"


def _counter(moved_bytes: int) -> str:
    return f"{{ samples: {-(-moved_bytes // 2**20)}, unit: bytes, sum: {moved_bytes} }}"
