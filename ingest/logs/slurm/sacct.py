"""sacct's text, with any columns, order and delimiter, and the same rows in other kinds of table."""

import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.batches import Batch, Record, in_runs
from jobcast.ingest.logs.slurm import headers
from jobcast.ingest.logs.slurm.columns import JOB_COLUMNS, SlurmJobs
from jobcast.ingest.logs.slurm.fixed_width import FixedWidth
from jobcast.ingest.logs.slurm.multiline import MOST_LINES
from jobcast.ingest.logs.slurm.resaved import Resaved
from jobcast.ingest.logs.slurm.rows import RowSplitter
from jobcast.ingest.logs.slurm.steps import STEP_COLUMNS
from jobcast.ingest.parsing.cells import Cells
from jobcast.ingest.parsing.delimited import Header, cells_of, csv_records
from jobcast.ingest.parsing.spans import before, position
from jobcast.ingest.parsing.times import Clock
from jobcast.ingest.source import Source
from jobcast.jobs import Mask, Rows


def is_sacct(source: Source) -> bool:
    fixed = FixedWidth.of(source)
    return headers.are_sacct_names(fixed.names if fixed else headers.names_of(source))


def read_sacct(source: Source) -> Iterator[Batch]:
    if fixed := FixedWidth.of(source):
        return read_sacct_parts(source, lambda: _record_parts(source, fixed.records(), fixed.names, False))
    header = headers.header_of(source, "Submit")
    return read_sacct_parts(source, lambda: delimited_parts(source, header, False))


def read_sacct_parts(source: Source, parts: Callable[[], Iterable[Cells]]) -> Iterator[Batch]:
    """`parts` reads the file. It is called again if some steps are far from their jobs, as in a sorted file."""
    jobs, resaved = SlurmJobs(source), Resaved(source)
    strays, count = [], 0
    for cells in map(resaved.mended, parts()):
        count += 1
        rows, steps, owners = _jobs_and_steps(cells, jobs.clock)
        if (owners < 0).any():
            strays.append(steps.select(owners < 0).detached())
            steps, owners = steps.select(owners >= 0), owners[owners >= 0]
        if len(rows):
            yield from jobs.batches(rows, steps, owners, np.ones(len(steps), dtype=bool))
    if not strays:
        return
    lost = Cells.in_order(strays)
    if count > 1 and not source.growing:
        wanted = pc.unique(_job_ids(lost))
        again = map(resaved.mended, parts())
        related = [cells.select(np.asarray(pc.is_in(_job_ids(cells), wanted))).detached() for cells in again]
        rows, steps, owners = _jobs_and_steps(Cells.in_order(related), jobs.clock)
        lost, steps, owners = steps.select(owners < 0), steps.select(owners >= 0), owners[owners >= 0]
        if len(rows):
            uncounted = np.isin(steps.lines, np.concatenate([cells.lines for cells in strays]))
            yield from jobs.batches(rows, steps, owners, uncounted)
    if len(lost):
        yield from jobs.usage_of(lost)


def delimited_parts(source: Source, header: Header, of_squeue: bool) -> Iterator[Cells]:
    """Batches that never part a job from the steps after it, or a record from the rest of its lines."""
    if _is_quoted(source, header):
        yield from _record_parts(source, csv_records(source, header), header.names, of_squeue)
        return
    headers.require(source, header.names, of_squeue)
    places, names = headers.places_of(header.names, of_squeue), headers.column_names(header.names, of_squeue)
    splitter, held, carried = RowSplitter(header, places, names), None, ""
    for first, block in source.blocks():
        first, block = first - carried.count("\n"), carried + block
        cells = splitter.split(first, block, source.unended_line)
        if source.at_end and not source.growing:
            yield from [cells] if len(cells) else []
            return
        line = _last_job_line(cells)
        last = cells.lines >= line
        carried = _last_lines(block, source.next_line - line) if last.any() else ""
        if not last.all():
            yield cells.select(~last)
        held = cells.select(last)
    yield from _last_job(source, held)


def _last_lines(block: str, count: int) -> str:
    at = len(block) - 1
    for _ in range(count):
        at = block.rfind("\n", 0, at)
    return block[at + 1 :]


def with_jobs_whole(source: Source, parts: Iterable[Cells]) -> Iterator[Cells]:
    """The same rows, cut where a job begins."""
    held = None
    for part in parts:
        cells = part if held is None else held.joined(part)
        last = cells.lines >= _last_job_line(cells)
        if not last.all():
            yield cells.select(~last)
        held = cells.select(last)
    yield from _last_job(source, held)


def _record_parts(
    source: Source, records: Iterable[Record], names: list[str], of_squeue: bool
) -> Iterator[Cells]:
    headers.require(source, names, of_squeue)
    places = headers.places_of(names, of_squeue)
    return with_jobs_whole(source, (cells_of(run, places, names) for run in in_runs(records)))


def _last_job(source: Source, held: Cells | None) -> Iterator[Cells]:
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
    is_job = ~_is_step(cells) & pd.isna(cells.faults)
    if is_job.any():
        # A row with the id of the row before it may be the step 123.0, turned into a number.
        rows = np.flatnonzero(is_job)[-2:]
        ids = cells.raw("jobid", "jobidraw").take(rows)
        return int(cells.lines[rows[0] if ids[0] == ids[-1] else rows[-1]])
    return int(cells.lines[0]) if 0 < len(cells) <= MOST_LINES else 2**62


def _is_step(cells: Cells) -> Mask:
    """A point in an array's list of tasks, as in `7_[1-3,...]`, does not make a step."""
    point, bracket = (position(cells.raw("jobid", "jobidraw"), mark) for mark in ".[")
    return np.asarray((point > 0) & ((bracket < 0) | (bracket > point)))


def _job_ids(cells: Cells) -> pa.Array:
    return before(cells.raw("jobid", "jobidraw"), ".")


def _jobs_and_steps(cells: Cells, clock: Clock) -> tuple[Cells, Cells, Rows]:
    """With each step's job: the row before it, as sacct prints them, or else any with its id, or else -1."""
    is_step = _is_step(cells)
    codes = _job_ids(cells).dictionary_encode(null_encoding="encode").indices.to_numpy()
    job_codes = np.append(codes[~is_step], -1)
    preceding = (np.cumsum(~is_step) - 1)[is_step]
    any_row = np.full(len(codes) + 1, -1)
    any_row[job_codes[:-1]] = np.arange(len(job_codes) - 1)
    owners = np.where(job_codes[preceding] == codes[is_step], preceding, any_row[codes[is_step]])
    repeated = (np.bincount(job_codes[:-1], minlength=len(codes)) > 1)[codes]
    if (repeated & is_step).any():
        times = clock.read(cells.select(repeated, ["start"]), {"start": "start"})
        runs = pd.DataFrame({"code": codes[repeated], "start": times["start"]}, np.flatnonzero(repeated))
        _choose_attempts(owners, runs, is_step)
    return cells.select(~is_step, JOB_COLUMNS), cells.select(is_step, STEP_COLUMNS), owners


def _choose_attempts(owners: Rows, runs: pd.DataFrame, is_step: Mask) -> None:
    """A step of a requeued job belongs to the last attempt that started before it, wherever their rows are."""
    places = np.where(is_step, np.cumsum(is_step), np.cumsum(~is_step)) - 1
    runs = runs.assign(place=places[runs.index], is_step=is_step[runs.index]).dropna().sort_values("start")
    attempts = runs[~runs["is_step"]].assign(began=lambda rows: rows["start"])
    pairs = pd.merge_asof(
        runs[runs["is_step"]], attempts, on="start", by="code", suffixes=("", "_job")
    ).dropna()
    began_now = attempts.set_index("place")["began"].reindex(owners[pairs["place"]]).to_numpy()
    moved = pairs[pairs["began"] != began_now]
    owners[moved["place"]] = moved["place_job"]
