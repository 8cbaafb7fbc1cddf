"""Reads a file of `job_id,predicted`, such as `jobcast replay` writes."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from jobcast.ingest.batches import RowError
from jobcast.ingest.parsing import values
from jobcast.ingest.parsing.delimited import csv_records, find_header, plain_name
from jobcast.ingest.paths import opened
from jobcast.jobs import Floats, Texts
from jobcast.settings.ingest import ReadSettings


def read_estimates(path: Path, job_ids: Texts) -> Floats:
    """Seconds for each of `job_ids`, NaN where the file has none. Ids that recur are matched in order."""
    wanted, known, given = ("jobid", "predicted"), set(job_ids), defaultdict(list)
    with opened(path, ReadSettings(), None) as source:
        header = find_header(source, lambda names: set(wanted) <= set(map(plain_name, names)))
        if header is None:
            raise source.error("needs a header row with the columns job_id and predicted.")
        places = [[*map(plain_name, header.names)].index(name) for name in wanted]
        for line, _, fields in csv_records(source, header):
            try:
                if isinstance(fields, RowError):
                    raise fields
                job_id, text = (fields[place].strip() for place in places)
                # A spreadsheet may have taken the id for a number.
                given[job_id if job_id in known else job_id.removesuffix(".0")].append(
                    _seconds(text, header.delimiter)
                )
            except RowError as error:
                raise source.error(str(error), line) from None
        if known.isdisjoint(given):
            raise source.error("has none of the site's job ids.")
    seen: Counter[str] = Counter()
    found = np.full(len(job_ids), np.nan)
    for row, job_id in enumerate(job_ids):
        if job_id in given:
            found[row] = given[job_id][min(seen[job_id], len(given[job_id]) - 1)]
            seen[job_id] += 1
    return found


def _seconds(text: str, delimiter: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2}" + ("[.,]" if delimiter == ";" else ",") + r"\d{3}", text):
        raise RowError(f"cannot tell whether {text} has decimals or thousands. Write it without grouping.")
    plain = re.sub(r"(?<=\d)[\s'](?=\d{3}\b)", "", text)
    if "," in plain and "." in plain:
        plain = plain.replace(min(",.", key=plain.rindex), "")
    try:
        seconds = values.duration(plain) if ":" in plain else values.number(plain.replace(",", "."))
    except RowError:
        seconds = -1
    if seconds < 0 or seconds == np.inf:
        raise RowError(f"predicted is {text[:50]!r}, which is not a number of seconds.")
    return seconds
