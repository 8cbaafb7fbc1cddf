"""Reads a file of `job_id,predicted`, such as `jobcast replay` writes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from jobcast.ingest.parsing.cells import first_known
from jobcast.ingest.parsing.decimals import decimal_mark, plain_numbers
from jobcast.ingest.parsing.delimited import cells_of, csv_records, find_header, plain_name
from jobcast.ingest.parsing.durations import durations
from jobcast.ingest.parsing.values import numbers
from jobcast.ingest.paths import opened
from jobcast.ingest.source import Source
from jobcast.jobs import Floats, Texts
from jobcast.settings.ingest import ReadSettings


def read_estimates(path: Path, job_ids: Texts) -> Floats:
    """Seconds for each of `job_ids`, NaN where the file has none. Ids that recur are matched in order."""
    known, given = set(job_ids), defaultdict(list)
    with opened(path, ReadSettings(), None) as source:
        for job_id, seconds in _rows(source):
            # A spreadsheet may have taken the id for a number.
            given[job_id if job_id in known else job_id.removesuffix(".0")].append(seconds)
        if known.isdisjoint(given):
            raise source.error("the file has none of the site's job ids.")
    seen: Counter[str] = Counter()
    found = np.full(len(job_ids), np.nan)
    for row, job_id in enumerate(job_ids):
        if job_id in given:
            found[row] = given[job_id][min(seen[job_id], len(given[job_id]) - 1)]
            seen[job_id] += 1
    return found


def _rows(source: Source) -> Iterator[tuple[str, float]]:
    wanted = "jobid", "predicted"
    header = find_header(source, lambda names: set(wanted) <= set(map(plain_name, names)))
    if header is None:
        raise source.error("the file needs a header row with the columns job_id and predicted.")
    places = {name: [*map(plain_name, header.names)].index(name) for name in wanted}
    cells = cells_of(list(csv_records(source, header)), places, header.names)
    mark = decimal_mark(source, cells, ["predicted"], header.delimiter, "Write it without a separator.")
    seconds = cells.parse(
        "predicted", lambda texts: _seconds(plain_numbers(texts, mark)), "a number of seconds"
    )
    for row in np.flatnonzero(pd.notna(cells.faults))[:1]:
        raise source.error(f"{cells.faults[row]}.", int(cells.lines[row]))
    return zip(cells.text("jobid").fillna("").str.strip(), seconds, strict=True)


def _seconds(texts: pa.Array) -> Floats:
    seconds = first_known(numbers(texts), durations(texts))
    return np.where((seconds >= 0) & np.isfinite(seconds), seconds, np.nan)
