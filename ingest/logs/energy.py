"""A scheduler reads the meters of whole nodes, so the energy is a job's own only if it had its nodes to itself."""

import numpy as np
import pandas as pd

from jobcast.ingest.source import Source
from jobcast.jobs import Floats, Mask

# More than this comes from a counter that wrapped round, or stands for "no value".
_MOST_NODE_WATTS = 100_000
# A meter may be read a little before and after the job.
_METERED_SECONDS = 60


def own_energy(jobs: pd.DataFrame, exclusive: Mask, nodes: Floats, source: Source) -> Floats:
    """The `energy_joules` of the jobs that are known to be `exclusive`, or that held every CPU of their `nodes`."""
    joules, cpus = (jobs[name].to_numpy(dtype=np.float64) for name in ("energy_joules", "allocated_cpus"))
    if not (joules > 0).any():
        return np.full(len(jobs), np.nan)
    seconds = (jobs["end"] - jobs["start"]).to_numpy(dtype=np.float64)
    most = _MOST_NODE_WATTS * np.fmax(nodes, 1) * (seconds + _METERED_SECONDS)
    # While a job is suspended, its nodes run other jobs.
    was_suspended = jobs["suspended_seconds"].to_numpy(dtype=np.float64) > _METERED_SECONDS
    measured = (joules > 0) & (joules <= most) & ~was_suspended
    sizes = source.settings.node_cpus
    node_cpus = jobs["queue"].map(sizes).astype("float64").fillna(sizes.get("*", np.nan)).to_numpy()
    if (measured & ~exclusive & np.isnan(node_cpus)).any():
        source.findings.note(
            "The energy of some jobs was not stored, because they may have shared their nodes. "
            "To keep it for jobs that held whole nodes, set ingest.node_cpus and ingest the file again."
        )
    alone = (exclusive | (cpus >= nodes * node_cpus)) & (node_cpus != 0)
    return np.where(measured & alone, joules, np.nan)
