"""The formats that jobcast reads, and how a file's format is detected."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from jobcast.errors import InputError, JobcastError
from jobcast.ingest.batches import TRAFFIC_COLUMNS, Batch
from jobcast.ingest.exports import EXPORTS
from jobcast.ingest.logs import flux, lsf, oar, pbs, qstat, sge, swf, table
from jobcast.ingest.logs.slurm import records as slurm_records
from jobcast.ingest.logs.slurm import sacct, scontrol, squeue
from jobcast.ingest.monitors import colmet, darshan_logs, lustre, prometheus, traffic
from jobcast.ingest.scripts import files as script_files
from jobcast.ingest.scripts.sacct import is_batch_scripts, read_batch_scripts
from jobcast.ingest.source import Source


class NotJobData(InputError):
    """A file that is empty or of no known format. In a folder, such a file is passed over."""


@dataclass(frozen=True)
class Format:
    """`resumable` is true of formats whose files grow by whole lines."""

    name: str
    recognises: Callable[[Source], bool]
    read: Callable[[Source], Iterator[Batch]]
    resumable: bool = False


# In the order in which they are tried: the surest signs first.
FORMATS = {
    format.name: format
    for format in (
        Format("traffic", traffic.is_traffic, traffic.read_traffic, resumable=True),
        Format("parquet", table.is_parquet, table.read_parquet),
        Format("colmet", colmet.is_hdf5, colmet.read_colmet),
        Format("darshan", darshan_logs.is_darshan, darshan_logs.read_darshan),
        Format("scripts", is_batch_scripts, read_batch_scripts),
        Format("prometheus", prometheus.is_answer, prometheus.read_answer),
        Format("flux", flux.is_flux, flux.read_flux, resumable=True),
        Format("qstat", qstat.is_qstat, qstat.read_qstat),
        Format("sacct-json", slurm_records.is_sacct_json, slurm_records.read_sacct_json),
        Format("squeue-json", slurm_records.is_squeue_json, slurm_records.read_squeue_json),
        Format("oar", oar.is_oarstat, oar.read_oarstat),
        Format("jsonl", table.is_json, table.read_json, resumable=True),
        Format("scontrol", scontrol.is_key_values, scontrol.read_key_values, resumable=True),
        Format("pbs", pbs.is_accounting_log, pbs.read_accounting_log, resumable=True),
        Format("lsf", lsf.is_lsb_acct, lsf.read_lsb_acct, resumable=True),
        Format("sge", sge.is_accounting, sge.read_accounting, resumable=True),
        Format("lustre", lustre.is_job_stats, lustre.read_job_stats, resumable=True),
        Format("owf", swf.is_owf, swf.read_owf),
        Format("swf", swf.is_swf, swf.read_swf),
        Format("squeue", squeue.is_squeue, squeue.read_squeue),
        Format("sacct", sacct.is_sacct, sacct.read_sacct, resumable=True),
        Format("csv", table.is_csv, table.read_csv, resumable=True),
    )
}


# Listings that are made for people: each one's sign, what it is, and what to export instead.
_LISTINGS = (
    (r"<Data><Job>", "Torque's qstat -x", "qstat -f -t > qstat.txt"),
    (r"Job [Ii][Dd] +(Name|Username) ", "qstat's table", "qstat -f -t > qstat.txt"),
    (r"JOBID +USER +STAT +QUEUE ", "LSF's bjobs", EXPORTS["lsf"][0].command),
    (r"Job <\d+(\[\d+\])?>, ", "LSF's bjobs, bhist or bacct", EXPORTS["lsf"][0].command),
    (r"={20,}\nqname +\S", "Grid Engine's qacct", EXPORTS["sge"][0].command),
    (r"job-ID +prior +name ", "Grid Engine's qstat", EXPORTS["sge"][0].command),
    (r" *JOBID +(QUEUE +)?USER +NAME +ST +NTASKS ", "flux jobs", EXPORTS["flux"][0].command),
)


def format_named(name: str) -> Format:
    if name.lower() not in FORMATS:
        raise JobcastError(f"There is no format {name!r}. Choose from: {', '.join(sorted(FORMATS))}.")
    return FORMATS[name.lower()]


def format_of(source: Source) -> Format:
    chosen = format_named(source.settings.format) if source.settings.format else None
    if not source.head.strip():
        raise NotJobData(source.name, "the file is empty")
    if chosen and chosen.name in ("csv", "jsonl", "parquet") and traffic.is_traffic(source):
        chosen = FORMATS["traffic"]
    if chosen is None and table.is_mapped(source):
        chosen = FORMATS["jsonl" if table.is_json(source) else "csv"]
    chosen = chosen or next((format for format in FORMATS.values() if format.recognises(source)), None)
    if source.settings.format is None and (chosen is None or chosen.name in ("squeue", "sacct", "csv")):
        for sign, what, command in _LISTINGS:
            if re.search(f"(?m)^{sign}", source.head[:2000]):
                cause = (
                    f"the file is the output of {what}, which jobcast does not read. Export with: {command}"
                )
                raise NotJobData(source.name, cause)
    if chosen is None:
        raise NotJobData(source.name, _what_it_lacks(source))
    return chosen


def _what_it_lacks(source: Source) -> str:
    if source.magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) or source.magic[257:262] == b"ustar":
        return (
            "the file is a workbook or an archive. "
            "Save the sheet as CSV, or unpack the archive and ingest its folder."
        )
    if any(sum(mark in "|,;\t\x1f" for mark in line) >= 2 for line in source.head_lines[:1]):
        return (
            "the file has no known format. It has no header row with a job id and a submit time. "
            "If it has no header, list its columns with --columns A,B,... "
            "If they have other names, give --map job_id=COLUMN --map submit=COLUMN. "
            f"A file system's traffic needs the columns {','.join(TRAFFIC_COLUMNS)}."
        )
    if script_files.job_named(Path(source.name)):
        return (
            "the file has no known format. If it is the script of the job in its name, give --format scripts."
        )
    return (
        "the file has no known format. No job ids with submit times or usage were found. jobcast reads "
        f"{', '.join(sorted(FORMATS))}. `jobcast export-command` shows how to export them."
    )
