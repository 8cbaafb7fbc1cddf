"""What the readers of every scheduler share: unfinished jobs, arrays of waiting tasks, and listings."""

import math
import re
import time
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from jobcast.ingest import limits
from jobcast.ingest.batches import BATCH_ROWS, Batch, Listing, RowError, typed_rows
from jobcast.ingest.source import Source
from jobcast.jobs import TEXT_COLUMNS, USAGE_COLUMNS, Rows

_TASKS = r"^(\d+)(_?)\[((?<=_\[)[^\]]*|\d+[-,][^\]]*)\]?(.*)$"
_SETUP_SECONDS = 60
_COPIED_TEXTS = sorted(TEXT_COLUMNS - {"job_id", "script"})


def _without_forecasts(rows: pd.DataFrame) -> pd.DataFrame:
    """An unfinished job's end, and a waiting one's start, are the scheduler's guesses. Its usage is partial."""
    waiting = rows["state"] == "pending"
    rows.loc[waiting | (rows["state"] == "running"), ["end", *USAGE_COLUMNS]] = np.nan
    rows.loc[waiting, ["start", "allocated_cpus", "suspended_seconds"]] = np.nan
    rows["pending_reason"] = rows["pending_reason"].where(waiting)
    return rows


def scheduler_batch(batch: Batch) -> Batch:
    """A scheduler's record has one limit and one queue: those in force when it was written."""
    rows = _without_forecasts(batch.rows)
    started = rows["start"].notna() & ~rows["queue"].str.contains(",", regex=False)
    rows["allocated_queue"] = rows["allocated_queue"].fillna(rows["queue"].where(started))
    rows["limit_seconds"] = rows["limit_seconds"].fillna(rows["requested_seconds"].where(lambda s: s > 0))
    return batch


def suspended_seconds(start: float, end: float, ran_seconds: float) -> float:
    """For schedulers that record only how long a job ran. A short gap is their prologue and epilogue."""
    gap = end - start - ran_seconds
    if math.isnan(gap) or ran_seconds <= 0:
        return math.nan
    return gap if gap > _SETUP_SECONDS else 0.0


def with_tasks_apart(batch: Batch, source: Source) -> Iterator[Batch]:
    """Gives each task of `48_[0-99%4]` (Slurm) or `48[0-99].server` (PBS) a row of its own."""
    rows = batch.rows
    candidates = rows.loc[rows["job_id"].str.contains("[", regex=False) & rows["fault"].isna(), "job_id"]
    arrays, texts = {}, rows.loc[candidates.index, _COPIED_TEXTS].to_dict("index")
    for row, job_id in candidates.items():
        if found := re.match(_TASKS, job_id):
            try:
                ranges = _ranges(found[3], "]" in job_id, source)
                _check_copies(texts[row], sum(map(len, ranges)))
                arrays[row] = found, ranges
            except RowError as error:
                rows.loc[row, "fault"] = str(error)
    yield replace(batch, rows=rows.drop(list(arrays))) if arrays else batch
    held: list[tuple[object, list[str], Rows, str]] = []
    for row, (found, ranges) in arrays.items():
        array, underscore, _, rest = found.groups()
        indices = np.unique(np.concatenate([np.arange(r.start, r.stop, r.step) for r in ranges]))
        for begin in range(0, len(indices), BATCH_ROWS):
            some = indices[begin : begin + BATCH_ROWS]
            ids = [f"{array}_{index}" if underscore else f"{array}[{index}]{rest}" for index in some]
            held.append((row, ids, some, array))
            if sum(len(entry[1]) for entry in held) >= BATCH_ROWS:
                yield _tasks(rows, held)
                held = []
    if held:
        yield _tasks(rows, held)
    if arrays:
        source.findings.note("Each waiting task of a job array is counted as one row.")


def _check_copies(texts: Mapping[Hashable, object], tasks: int) -> None:
    lengths = {name: len(text) for name, text in texts.items() if isinstance(text, str)}
    if (sum(lengths.values()) - limits.USUAL_JOB_CHARACTERS) * tasks > limits.ARRAY_CHARACTERS:
        longest = max(lengths, key=lengths.__getitem__)
        raise RowError(
            f"the {longest} has {lengths[longest]:,} characters, too many for an array of {tasks:,} waiting tasks"
        )


def _tasks(rows: pd.DataFrame, arrays: list[tuple[object, list[str], Rows, str]]) -> Batch:
    counts = [len(ids) for _, ids, _, _ in arrays]
    tasks = rows.loc[np.repeat([row for row, *_ in arrays], counts)].assign(
        job_id=[job_id for _, ids, _, _ in arrays for job_id in ids],
        array_index=np.concatenate([indices for _, _, indices, _ in arrays]),
        array_id=np.repeat([array for *_, array in arrays], counts),
        raw_id=None,
    )
    return Batch("jobs", typed_rows("jobs", tasks))


def _ranges(tasks: str, whole: bool, source: Source) -> list[range]:
    if re.fullmatch(r"0x[0-9A-Fa-f]+", tasks):
        bits = f"{int(tasks, 16):b}"[::-1]
        ranges = [range(*run.span()) for run in re.finditer("1+", bits)]
    else:
        pieces = tasks.partition("%")[0].split(",")
        if pieces[-1].endswith("...") or (len(pieces) > 1 and not whole):
            pieces.pop()
            source.findings.note("An array's list of tasks was cut short. Export with SLURM_BITSTR_LEN=0.")
        ranges = []
        for piece in pieces:
            if not (found := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?", piece)):
                raise RowError.is_not(piece, "a range of array tasks")
            ranges.append(range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1)))
    count = sum(map(len, ranges))
    if not 0 < count <= limits.ARRAY_TASKS:
        raise RowError(f"an array has {count:,} tasks; the limit is 1 to {limits.ARRAY_TASKS:,}")
    return ranges


def as_listing(batches: Iterable[Batch], source: Source, stamp: float = math.nan) -> Iterator[Batch]:
    """Marks batches as the whole live queue. `stamp` is when it was listed, where the listing says so.

    Otherwise the file's age puts listings in order, but only its latest event shows how recent it is: a file
    may have been copied long after.
    """
    held = list(batches) or [Batch("jobs", typed_rows("jobs", []))]
    times = pd.concat([batch.rows[["submit", "start", "end"]] for batch in held])
    # One absurd time would otherwise hide every job that waits from now on.
    events = times.where(times < time.time() + 86400).max().max()
    complete_until = float(np.nanmax([events, stamp, source.started_at or 0.0]))
    listed_at = complete_until if stamp > 0 else max(complete_until, source.modified)
    for batch in held:
        yield replace(batch, listing=Listing(listed_at, complete_until))
