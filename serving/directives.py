"""A directive's line, in each scheduler's dialect. A marker is the word that begins the line, such as SBATCH."""

import math
import shlex

from jobcast.client.jobcast_client import format_time_limit

SLURM = "SBATCH"
# By the format of a site's logs.
MARKERS = {
    **dict.fromkeys(("sacct", "sacct-json", "squeue", "squeue-json", "scontrol"), SLURM),
    "pbs": "PBS",
    "qstat": "PBS",
    "lsf": "BSUB",
    "oar": "OAR",
    "sge": "$",
    "flux": "flux:",
}

_PARTITION = {SLURM: "--partition={}", "PBS": "-q {}", "BSUB": "-q {}", "OAR": "-q {}"}
_LIMIT = {
    SLURM: "--time={}",
    "PBS": "-l walltime={}",
    "BSUB": "-W {}",
    "OAR": "-l ...,walltime={}",
    "$": "-l h_rt={}",
    "flux:": "--time-limit={}",
}


def partition_directive(marker: str, partition: str) -> str:
    return f"#{marker} {_PARTITION[marker].format(shlex.quote(partition))}"


def time_directive(marker: str, seconds: float) -> str:
    limit = format_time_limit(seconds)
    forms = {"BSUB": limit.rpartition(":")[0], "flux:": f"{math.ceil(seconds / 60)}m"}
    return f"#{marker} {_LIMIT[marker].format(forms.get(marker, limit))}"


def option_directive(marker: str, option: str) -> str:
    """`option` is one of sbatch's, or a resource of PBS. A script may have lines for both."""
    return f"#{SLURM} {option}" if option.startswith("--") else f"#{marker} -l {option}"
