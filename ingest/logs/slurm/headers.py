"""The column names of sacct and squeue: whose a header is, and where each column is in it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from jobcast.ingest.logs.slurm.columns import JOB_COLUMNS
from jobcast.ingest.logs.slurm.layout import Layout
from jobcast.ingest.logs.slurm.steps import STEP_COLUMNS
from jobcast.ingest.parsing.delimited import Header, find_header, plain_name
from jobcast.ingest.source import Source
from jobcast.jobs import COLUMNS

ADVICE = "`jobcast export-command slurm` shows how to export every column that jobcast uses."

_IDS = {"jobid", "jobidraw"}
_SQUEUE_NAMES = {
    **{f"{name}time": name for name in ("submit", "eligible", "start", "end")},
    "name": "jobname",
    "st": "state",
    "time": "elapsed",
    "cpus": "ncpus",
    "nodes": "nnodes",
    "tasks": "ntasks",
    "tresalloc": "reqtres",
    "gres": "trespernode",
    "features": "constraints",
}
_SQUEUE_COLUMNS = {"arrayjobid", "arraytaskid", "hetjobid", "hetjoboffset", "nodelistreason"}
_SQUEUE_ONLY = {"SUBMIT_TIME", "START_TIME", "TIME_LIMIT", "ST", "NODELIST(REASON)"}
_SQUEUE_ONLY_IN_ANY_CASE = {"ST", "NODELIST(REASON)", "MIN_MEMORY", "MIN_CPUS", "TRES_PER_NODE", "TIME_LEFT"}
_TABLE_NAMES = {plain_name(name) for name in (*COLUMNS, "wait_seconds", "runtime_seconds")}
_NOT_SACCTS_ALONE = {"interactive", "dependency", "exclusive"}
_SACCT_NAMES = (JOB_COLUMNS | STEP_COLUMNS | {"exitcode", "cputime"}) - _NOT_SACCTS_ALONE


def are_sacct_names(names: Collection[str]) -> bool:
    """The job table shares names with sacct, so it takes one that only sacct has, or sacct's own spelling."""
    plain = {plain_name(name) for name in names} - {""}
    if plain & (_TABLE_NAMES - _SACCT_NAMES):
        return False
    own = plain & (_SACCT_NAMES - _TABLE_NAMES)
    if plain & _IDS:
        return bool(own) or "JobID" in names
    # With no id, other names must leave no doubt: a site's own table may have its id under any name.
    return bool(own) and len(plain) > 1 and (plain <= _SACCT_NAMES or len(own) > 3)


def are_squeue_names(names: Collection[str]) -> bool:
    """In another case than squeue's own, its commonest names may as well be those of a site's own table."""
    upper = {name.upper() for name in names}
    if {"JOBID", "SUBMIT_TIME"} <= upper and upper & _SQUEUE_ONLY_IN_ANY_CASE:
        return True
    return len(_SQUEUE_ONLY.intersection(names)) >= (1 if "JOBID" in names else 2)


def names_of(source: Source) -> Sequence[str]:
    header = _found(source)
    return header.names if header else source.settings.columns or padded_names(source)


def padded_names(source: Source) -> list[str]:
    """The header of what sacct and squeue print for people."""
    padded = (line.split() for line in source.head_lines[:5] if re.fullmatch(r"[\w ():+]+", line))
    return next((names for names in padded if len(names) > 1 and _IDS & set(map(plain_name, names))), [])


def header_of(source: Source, submit: str) -> Header:
    """Of a file with a delimiter. `submit` is the command's name for the submit time."""
    header = _found(source)
    if header is None and (padded := padded_names(source)):
        lacks = "" if submit in padded else f"It also has no {submit} column. "
        raise source.error(
            "the file has fixed-width columns, which cut long values short. Export it with a delimiter. "
            f"{lacks}{ADVICE}"
        )
    header = header or Header.given(source)
    return replace(header, names=[*header.names, ""]) if _rows_end_in_delimiter(source, header) else header


def _rows_end_in_delimiter(source: Source, header: Header) -> bool:
    """As those of `sacct -p` do, where the header is the user's own or is from another export."""
    rows = [line for line in source.head_lines[header.line :][:100] if header.delimiter in line]
    counts = [row.count(header.delimiter) for row in rows if row.endswith(header.delimiter)]
    if len(counts) < len(rows) or not header.names[-1]:
        return False
    if header.line:
        layout = Layout(header, 0)
        return (
            len(rows) > 1
            and set(counts) == {len(header.names)}
            and all(layout.align(row[: -len(header.delimiter)]) for row in rows)
        )
    return all(count >= len(header.names) for count in counts)


def column_names(names: Sequence[str], of_squeue: bool) -> list[str]:
    """Each name as the readers know it. `--format` may give a width, as in JobName%30."""
    plain = [plain_name(name.partition("%")[0]) for name in names]
    if not of_squeue:
        return plain
    plain = [_SQUEUE_NAMES.get(name, name) for name in plain]
    # `squeue -o %all` has two of each of these: both kinds of id, and the priority as a share and as a number.
    if plain.count("jobid") > 1:
        plain[plain.index("jobid")] = "jobidraw"
    if plain.count("priority") > 1:
        plain[plain.index("priority")] = "priorityshare"
    return plain


def places_of(names: Sequence[str], of_squeue: bool) -> dict[str, int]:
    known = JOB_COLUMNS | (_SQUEUE_COLUMNS if of_squeue else STEP_COLUMNS)
    plain = column_names(names, of_squeue)
    return {name: plain.index(name) for name in plain if name in known}


def require(source: Source, names: Sequence[str], of_squeue: bool) -> None:
    places = places_of(names, of_squeue)
    if not places.keys() & _IDS:
        raise source.error(
            f"the file has Slurm's columns, but no {'JOBID' if of_squeue else 'JobID'} column. "
            f"Export it again with one. {ADVICE}"
        )
    if "submit" not in places:
        raise source.error(
            f"the file has no {'SUBMIT_TIME' if of_squeue else 'Submit'} column, "
            f"which jobcast needs to tell jobs apart. {ADVICE}"
        )


def _found(source: Source) -> Header | None:
    def accept(names: list[str]) -> bool:
        has_id = bool(_IDS & set(map(plain_name, names)))
        return len(names) > 1 and (has_id or are_sacct_names(names) or are_squeue_names(names))

    return find_header(source, accept)
