"""Writes jobs as Colmet would have sampled them, for the demo site."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

_TASKSTATS = np.dtype(
    [(name, "<i8") for name in ("ac_etime", "ac_stime", "ac_utime", "coremem")]
    + [("hostname", "S32"), *((name, "<i8") for name in ("job_id", "read_bytes", "timestamp", "write_bytes"))]
)


def write_colmet(jobs: pd.DataFrame, path: Path) -> None:
    """Three samples of each job, from its first node."""
    shares = np.array([0.0, 0.5, 1.0])
    with h5py.File(path, "w") as file:
        job: Any
        for job in jobs.fillna({"read_bytes": -1, "write_bytes": -1}).itertuples():
            runtime = job.end - job.start
            rows = np.zeros(len(shares), _TASKSTATS)
            rows["hostname"], rows["job_id"] = f"node{int(job.job_id) % 16:02}", int(job.job_id)
            rows["timestamp"] = job.start + shares * runtime
            rows["ac_etime"], rows["ac_utime"] = shares * runtime * 1e6, shares * job.cpu_seconds * 1e6
            process_mib = job.mem_avg_bytes / 2**20 / max(1, job.cpu_seconds / runtime)
            rows["coremem"] = np.round(process_mib * rows["ac_utime"])
            for name in ("read_bytes", "write_bytes"):
                rows[name] = np.floor(shares * getattr(job, name)) if getattr(job, name) >= 0 else -1
            file.create_dataset(f"job_{job.job_id}/taskstats_default", data=rows)
