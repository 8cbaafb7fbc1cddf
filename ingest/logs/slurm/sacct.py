"""`sacct -P` and `squeue -o`, with any columns, order and delimiter."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from jobcast.ingest.batches import Batch, in_runs
from jobcast.ingest.logs.queues import as_listing
from jobcast.ingest.logs.slurm.columns import JOB_COLUMNS, STEP_COLUMNS, SlurmJobs
from jobcast.ingest.logs.slurm.multiline import MOST_LINES
from jobcast.ingest.logs.slurm.rows import RowSplitter
from jobcast.ingest.parsing.cells import Cells
from jobcast.ingest.parsing.delimited import Header, cells_of, csv_records, find_header, plain_name
from jobcast.ingest.parsing.values import matches
from jobcast.ingest.source import Source
from jobcast.jobs import COLUMNS, Mask, Rows

_SQUEUE_NAMES = {
    **{f"{name}time": name for name in ("submit", "eligible", "start", "end")},
    "name": "jobname",
    "st": "state",
    "cpus": "ncpus",
    "nodes": "nnodes",
    "tresalloc": "reqtres",
}
_SQUEUE_ONLY = {"SUBMIT_TIME", "START_TIME", "TIME_LIMIT", "ST", "NODELIST(REASON)"}
_TABLE_NAMES = {plain_name(name) for name in COLUMNS}
_SACCT_NAMES = (JOB_COLUMNS | STEP_COLUMNS | {"exitcode", "cputime"}) - {"interactive", "dependency"}


def is_sacct(source: Source) -> bool:
    """The job table shares names with sacct, so it takes one that only sacct has, or sacct's own spelling."""
    header = _header(source)
    names = header.names if header else source.settings.columns or _padded_names(source)
    plain = {plain_name(name) for name in names}
    if not plain & {"jobid", "jobidraw"} or plain & (_TABLE_NAMES - _SACCT_NAMES):
        return False
    return bool(plain & (_SACCT_NAMES - _TABLE_NAMES)) or "JobID" in names


def is_squeue(source: Source) -> bool:
    header = _header(source)
    names = set(header.names if header else source.settings.columns or _padded_names(source))
    return "JOBID" in names and bool(names & _SQUEUE_ONLY)


def read_sacct(source: Source) -> Iterator[Batch]:
    jobs = SlurmJobs(source)
    for cells in _whole_jobs(source, *_layout(source, {}, "Submit")):
        is_step = _is_step(cells)
        rows, steps = cells.select(~is_step, JOB_COLUMNS), cells.select(is_step, STEP_COLUMNS)
        yield from jobs.batches(rows, steps, _owners(cells, is_step))


def read_squeue(source: Source) -> Iterator[Batch]:
    jobs = SlurmJobs(source)
    parts = _whole_jobs(source, *_layout(source, _SQUEUE_NAMES, "SUBMIT_TIME"))
    return as_listing((batch for cells in parts for batch in jobs.batches(cells)), source)


def _header(source: Source) -> Header | None:
    def accept(names: list[str]) -> bool:
        return len(names) > 1 and bool({"jobid", "jobidraw"} & set(map(plain_name, names)))

    return find_header(source, accept)


def _padded_names(source: Source) -> list[str]:
    """The header of what sacct and squeue print for people."""
    return next((line.split() for line in source.head_lines[:3] if re.match(r"(?i)\s*JobID +\w", line)), [])


def _layout(source: Source, aliases: dict[str, str], submit: str) -> tuple[Header, dict[str, int]]:
    advice = "`jobcast export-command slurm` shows how to export every column that jobcast uses."
    header = _header(source)
    if header is None and (padded := _padded_names(source)):
        lacks = "" if submit in padded else f"It also has no {submit} column. "
        raise source.error(
            "the file has fixed-width columns, which cut long values short. Export it with a delimiter. "
            f"{lacks}{advice}"
        )
    if header is None:
        header = Header.given(source)
        rows = [line for line in source.head_lines[:100] if header.delimiter in line]
        if all(
            row.endswith(header.delimiter) and row.count(header.delimiter) >= len(header.names)
            for row in rows
        ):
            header = replace(header, names=[*header.names, ""])
    # `--format` may give a width, as in JobName%30.
    names = [plain_name(name.partition("%")[0]) for name in header.names]
    names = [aliases.get(name, name) for name in names]
    places = {name: names.index(name) for name in names if name in JOB_COLUMNS | STEP_COLUMNS}
    if not places.keys() & {"jobid", "jobidraw"}:
        raise source.error(f"the file has no JobID column. {advice}")
    if "submit" not in places:
        raise source.error(
            f"the file has no {submit} column, which jobcast needs to tell jobs apart. {advice}"
        )
    return header, places


def _whole_jobs(source: Source, header: Header, places: dict[str, int]) -> Iterator[Cells]:
    """Batches that never part a job from its steps, or a record from the rest of its lines."""
    if _is_quoted(source, header):
        held = None
        for run in in_runs(csv_records(source, header)):
            cells = cells_of(run, places, header.names)
            cells = cells if held is None else held.joined(cells)
            last = cells.lines >= _last_job_line(cells)
            yield cells.select(~last)
            held = cells.select(last)
    else:
        splitter, held, carried = RowSplitter(header, places), None, ""
        for first, block in source.blocks():
            first, block = first - carried.count("\n"), carried + block
            cells = splitter.split(first, block, source.unended_line)
            if source.at_end and not source.growing:
                yield from [cells] if len(cells) else []
                return
            line = _last_job_line(cells)
            last = cells.lines >= line
            kept = source.next_line - line
            carried = "\n".join(block.rsplit("\n", kept + 1)[-kept - 1 :]) if last.any() else ""
            if not last.all():
                yield cells.select(~last)
            held = cells.select(last)
    if held is not None and len(held):
        if source.growing:
            # More steps, or the rest of a record, may yet be written.
            source.next_line = int(held.lines[0])
            held = held.select(pd.isna(held.faults))
        yield held


def _is_quoted(source: Source, header: Header) -> bool:
    """sacct never quotes, but a spreadsheet that has saved its output does."""
    mark = re.escape(header.delimiter)
    if header.line and '"' in source.head_lines[header.line - 1]:
        return True
    return header.delimiter in ",;\t" and bool(
        re.search(rf'(?m)(^|{mark})"(?:[^"]|""){{0,2000}}"({mark}|$)', source.head)
    )


def _last_job_line(cells: Cells) -> int:
    """Where rows may begin that belong with the next ones. A few rows with no job may be the start of one."""
    lines = cells.lines[~_is_step(cells) & pd.isna(cells.faults)]
    if len(lines):
        return int(lines[-1])
    return int(cells.lines[0]) if 0 < len(cells) <= MOST_LINES else 2**62


def _is_step(cells: Cells) -> Mask:
    return matches(cells.raw("jobid", "jobidraw"), r"^[^.\[]+\.")


def _owners(cells: Cells, is_step: Mask) -> Rows:
    """Each step's job: the row before it, as sacct prints them, or else any with its id."""
    bases = pc.replace_substring_regex(cells.raw("jobid", "jobidraw"), r"\..*", "")
    codes = bases.dictionary_encode(null_encoding="encode").indices.to_numpy()
    job_codes = np.append(codes[~is_step], -1)
    preceding = (np.cumsum(~is_step) - 1)[is_step]
    any_row = np.full(len(codes) + 1, -1)
    any_row[job_codes[:-1]] = np.arange(len(job_codes) - 1)
    return np.where(job_codes[preceding] == codes[is_step], preceding, any_row[codes[is_step]])
