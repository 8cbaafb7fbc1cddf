"""The job table as CSV, JSON Lines or Parquet, under jobcast's column names or a site's own."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.batches import TRAFFIC_COLUMNS, Batch, in_runs
from jobcast.ingest.logs.slurm import headers
from jobcast.ingest.logs.slurm.sacct import read_sacct_parts, with_jobs_whole
from jobcast.ingest.logs.slurm.squeue import read_squeue_parts
from jobcast.ingest.parsing import values
from jobcast.ingest.parsing.cells import Cells, first_known
from jobcast.ingest.parsing.decimals import decimal_mark, plain_numbers
from jobcast.ingest.parsing.delimited import Header, cells_of, csv_records, find_header, plain_name
from jobcast.ingest.parsing.durations import durations
from jobcast.ingest.parsing.frames import FrameReader, json_names, json_parts, parquet_names, parquet_parts
from jobcast.ingest.parsing.json_records import is_json_lines, opens_json
from jobcast.ingest.parsing.sizes import UNIT_BYTES, sizes
from jobcast.ingest.parsing.spreadsheets import restored
from jobcast.ingest.parsing.states import read_states
from jobcast.ingest.parsing.times import Clock
from jobcast.ingest.source import Source
from jobcast.jobs import COLUMNS, FLAG_COLUMNS, TEXT_COLUMNS, TIME_COLUMNS, Floats

# A site's own table may have lengths of time in place of `start` and `end`.
_READABLE = (*COLUMNS, "wait_seconds", "runtime_seconds")
_AMOUNTS = [name for name in _READABLE if name not in {*TEXT_COLUMNS, *TIME_COLUMNS, *FLAG_COLUMNS}]
_GPU_TYPES = ("gpu_type", "allocated_gpu_type")
_UNITS: dict[str, dict[str, float]] = {
    "_seconds": {"ms": 1e-3, "seconds": 1, "minutes": 60, "hours": 3600, "days": 86400},
    "_bytes": {unit: count for unit, count in UNIT_BYTES.items() if unit.endswith("b")},
    "_share": {"percent": 0.01, "%": 0.01},
    "_joules": {"j": 1, "kj": 1e3, "mj": 1e6, "wh": 3600, "kwh": 3.6e6},
}
_FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y"), 1.0)
_FLAGS |= dict.fromkeys(("0", "0.0", "0,0", "false", "f", "no", "n"), 0.0)


def is_csv(source: Source) -> bool:
    return not opens_json(source) and (bool(source.settings.columns) or _header(source) is not None)


def is_json(source: Source) -> bool:
    names = json_names(source)
    return bool(_Table(source).places(names).keys() & {"job_id", "submit"}) or headers.are_sacct_names(names)


def is_mapped(source: Source) -> bool:
    """Whether it has every column of the user's mapping, which makes it their own table whatever it resembles."""
    wanted = [_Table(source).plain_heading(name) for name in _mapping(source)]
    if not wanted or is_parquet(source):
        return False
    if opens_json(source):
        return is_json_lines(source) and set(wanted) <= set(
            map(plain_name, re.findall(r'"([^"]*)"\s*:', source.head))
        )
    header = _header(source)
    return set(wanted) <= set(map(plain_name, header.names if header else source.settings.columns or ()))


def is_parquet(source: Source) -> bool:
    return source.magic.startswith(b"PAR1")


def read_csv(source: Source) -> Iterator[Batch]:
    header = _header(source) or Header.given(source)
    table = _Table(source, header.delimiter)
    places = table.places(header.names)
    table.require(header.names)
    for run in in_runs(csv_records(source, header)):
        cells = cells_of(run, places, header.names)
        for name in TEXT_COLUMNS.intersection(places):
            cells.columns[name] = restored(cells.raw(name))
        yield table.batch(cells)


def read_json(source: Source) -> Iterator[Batch]:
    return _read_frame(source, json_names(source), json_parts)


def read_parquet(source: Source) -> Iterator[Batch]:
    return _read_frame(source, parquet_names(source), parquet_parts)


def _read_frame(source: Source, names: list[str], parts: FrameReader) -> Iterator[Batch]:
    """A data frame may be the job table, or what sacct or squeue printed."""
    of_squeue = headers.are_squeue_names(names)
    if _mapping(source) or not (of_squeue or headers.are_sacct_names(names)):
        table = _Table(source)
        return map(table.batch, parts(source, table.places, table.require))

    def slurm_parts() -> Iterator[Cells]:
        places = partial(headers.places_of, of_squeue=of_squeue)
        return with_jobs_whole(
            source, parts(source, places, partial(headers.require, source, of_squeue=of_squeue))
        )

    return read_squeue_parts(source, slurm_parts()) if of_squeue else read_sacct_parts(source, slurm_parts)


def _mapping(source: Source) -> dict[str, str]:
    """One command may map the columns of a table of traffic too."""
    return {name: heading for name, heading in source.settings.mapping.items() if name not in TRAFFIC_COLUMNS}


def _header(source: Source) -> Header | None:
    table = _Table(source)
    return find_header(source, lambda names: len(table.places(names)) >= 2)


class _Table:
    def __init__(self, source: Source, delimiter: str | None = None) -> None:
        self._source, self._delimiter, self._clock = source, delimiter, Clock(source)
        self._decimal = source.settings.decimal
        self._headings = {name: name for name in _READABLE}
        self._factors: dict[str, float] = {}
        for name, heading in _mapping(source).items():
            if name not in _READABLE:
                raise source.error(f"cannot map to {name!r}. The columns are: {', '.join(_READABLE)}.")
            stem, _, unit = heading.rpartition(":")
            units = next((units for ending, units in _UNITS.items() if name.endswith(ending)), {})
            if stem and unit.lower() in units:
                heading, self._factors[name] = stem, units[unit.lower()]
            self._headings[name] = heading
        self._plain = {name: plain_name(heading) for name, heading in self._headings.items()}

    def plain_heading(self, name: str) -> str:
        return self._plain[name]

    def places(self, names: Iterable[str]) -> dict[str, int]:
        """Where each of the job table's columns is among a file's."""
        found = {plain_name(name): place for place, name in reversed(list(enumerate(names)))}
        wanted = {name: found.get(plain, found.get(plain_name(name))) for name, plain in self._plain.items()}
        return {name: place for name, place in wanted.items() if place is not None}

    def require(self, names: Sequence[str]) -> None:
        places = self.places(names)
        for name in ("job_id", "submit", *_mapping(self._source)):
            if name not in places:
                raise self._source.error(
                    f"the file has no column {self._headings[name]!r}. Its columns are {', '.join(names)[:400]}. "
                    f"Say which holds {name} with --map {name}=COLUMN."
                )
        plain = [plain_name(name) for name in names]
        for name, place in places.items():
            if self._delimiter and plain.count(plain[place]) > 1:
                raise self._source.error(
                    f"the file has more than one column named {names[place]!r}. Remove one."
                )
            if plain[place] != self._plain[name]:
                self._factors.pop(name, None)
        if unused := [name for place, name in enumerate(names) if name and place not in places.values()]:
            self._source.findings.note(
                f"These columns were not used: {', '.join(unused)[:400]}. To use one, give --map NAME=COLUMN."
            )

    def batch(self, cells: Cells) -> Batch:
        jobs: dict[str, Any] = {name: cells.text(name) for name in TEXT_COLUMNS}
        for name in TEXT_COLUMNS - {"script", "name"}:
            jobs[name] = jobs[name].str.strip()
        for name in _GPU_TYPES:
            if name in cells:
                jobs[name] = jobs[name].mask(jobs[name].str.lower().isin([*values.UNKNOWN_WORDS, "any"]))
        for name in ("job_id", "raw_id", "array_id", *_GPU_TYPES):
            # A data frame with a gap in a column of whole numbers saves them as 101.0.
            jobs[name] = jobs[name].str.replace(r"^(\d+)\.0$", r"\1", regex=True)
        if self._delimiter and not self._decimal:
            advice = "Give --decimal point or --decimal comma."
            self._decimal = decimal_mark(self._source, cells, _AMOUNTS, self._delimiter, advice)
        jobs |= {name: self._amounts(cells, name) for name in _AMOUNTS}
        jobs |= {name: cells.parse(name, _flags, "true or false") for name in FLAG_COLUMNS}
        runtime = jobs["runtime_seconds"] + np.nan_to_num(jobs["suspended_seconds"])
        jobs |= self._clock.read(cells, {name: name for name in TIME_COLUMNS}, runtime)
        jobs["start"] = first_known(
            jobs["start"], jobs["submit"] + jobs["wait_seconds"], jobs["end"] - runtime
        )
        what = "a known state (the setting ingest.states can translate it)"
        jobs["state"] = read_states(cells, self._source.settings.states, what)
        ended = np.where(jobs["state"].isin(["pending", "running"]), np.nan, jobs["start"] + runtime)
        jobs["end"] = first_known(jobs["end"], ended)
        if "mem_max_node_bytes" not in cells:
            jobs["mem_max_node_bytes"] = np.where(jobs["nodes"] == 1, jobs["mem_max_bytes"], np.nan)
        return Batch("jobs", cells.jobs(jobs))

    def _amounts(self, cells: Cells, name: str) -> Floats:
        def parse(texts: pa.Array) -> Floats:
            plain = plain_numbers(texts, self._decimal)
            amounts = values.numbers(plain) * self._factors.get(name, 1)
            if name.endswith("_share"):
                per_cent = plain_numbers(pc.utf8_rtrim(texts, "% \xa0\u202f"), self._decimal)
                return first_known(amounts, values.numbers(per_cent) / 100)
            if name.endswith(("_seconds", "_bytes")):
                return first_known(amounts, sizes(plain) if name.endswith("_bytes") else durations(plain))
            return amounts

        return cells.parse(name, parse)


def _flags(texts: pa.Array) -> Floats:
    return np.array([_FLAGS.get(re.sub(r"\s", "", word or "").lower(), np.nan) for word in texts.to_pylist()])
