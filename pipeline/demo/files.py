"""Writes a job table as the files that a real site would have, so that the demo goes through the readers.

sacct gives the requests, CPU time and peak memory, Colmet the mean memory, and Lustre the bytes.
"""

import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jobcast.ingest.monitors.colmet_writer import write_colmet
from jobcast.ingest.monitors.lustre import STAMP
from jobcast.jobs import cores

DUMP_SECONDS = 300


def write_site_files(jobs: pd.DataFrame, folder: Path) -> list[Path]:
    """Job ids must be whole numbers, times whole seconds, and limits whole minutes, as in Slurm."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / name for name in ("sacct.txt", "scripts.txt", "colmet.hdf5", "job_stats.txt.gz")]
    ran = jobs[jobs["end"] > jobs["start"]]
    paths[0].write_text(_sacct(jobs), encoding="utf-8")
    paths[1].write_text(_batch_scripts(jobs), encoding="utf-8")
    write_colmet(ran.dropna(subset=["cpu_seconds", "mem_avg_bytes"]), paths[2])
    with gzip.open(paths[3], "wt", compresslevel=1) as dumps:
        dumps.writelines(_job_stats(ran.dropna(subset=["read_bytes", "write_bytes"])))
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
            "ReqMem": (_whole(jobs["requested_memory_bytes"] / 2**20, "0")) + "M",
            "TotalCPU": [f"{s // 3600:02.0f}:{s % 3600 // 60:02.0f}:{s % 60:06.3f}" for s in cpu],
            "AllocNodes": _whole(jobs["nodes"]),
            **dict.fromkeys(("NTasks", "TRESUsageInTot", "TRESUsageInMax"), ""),
            "WorkDir": jobs["workdir"],
            "JobName": jobs["name"],
            "SubmitLine": jobs["interactive"].map({0.0: "sbatch job.sh", 1.0: "salloc"}),
        }
    )
    # A job has one step, with a task on each node.
    step = np.where(jobs["nodes"] > 1, "0", "batch")
    steps = job_rows[["State", "Start", "End", "TotalCPU", "AllocNodes"]].assign(
        JobID=jobs["job_id"] + "." + step,
        JobIDRaw=jobs["raw_id"] + "." + step,
        NTasks=job_rows["AllocNodes"],
        Submit=job_rows["Start"],
        TRESUsageInTot="mem=" + _whole(jobs["mem_max_bytes"], "0"),
        TRESUsageInMax="mem=" + _whole(jobs["mem_max_node_bytes"], "0"),
        JobName=np.where(step == "batch", step, "srun"),
    )
    rows = (
        pd.concat([job_rows, steps[jobs["start"].notna()]]).sort_index(kind="stable").astype("str").fillna("")
    )
    return "".join("|".join(row) + "\n" for row in [list(rows.columns), *rows.to_numpy().tolist()])


def _batch_scripts(jobs: pd.DataFrame) -> str:
    scripts = zip(jobs["job_id"], jobs["script"].fillna("NONE\n"), strict=True)
    return "".join(f"Batch Script for {job_id}\n{'-' * 80}\n{script}\n" for job_id, script in scripts)


def _job_stats(jobs: pd.DataFrame) -> Iterator[str]:
    """A job does its IO at an even rate, and its entry expires after the first dump that follows its end."""
    start, end, read, written = (
        jobs[name].to_numpy() for name in ("start", "end", "read_bytes", "write_bytes")
    )
    ids = jobs["job_id"].to_numpy()
    first = int(start.min()) // DUMP_SECONDS * DUMP_SECONDS if len(jobs) else 0
    for now in range(first, int(end.max(initial=0)) + DUMP_SECONDS, DUMP_SECONDS):
        yield f"{STAMP}{now}\nobdfilter.scratch-OST0000.job_stats=\njob_stats:\n"
        for job in np.flatnonzero((start < now) & (end > now - DUMP_SECONDS)):
            done = min(1.0, (now - start[job]) / (end[job] - start[job]))
            yield f"- job_id:          {ids[job]}\n  snapshot_time:   {min(now, end[job]):.0f}\n"
            for name, total in (("read_bytes: ", read[job]), ("write_bytes:", written[job])):
                moved = int(total * done)
                yield f"  {name}     {{ samples: {-(-moved // 2**20)}, unit: bytes, sum: {moved} }}\n"
