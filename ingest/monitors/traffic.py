"""The whole file system's measured traffic, as a table of times and rates in CSV, JSON Lines or Parquet."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.batches import RATE_COLUMNS, TABLE, TRAFFIC_COLUMNS, Batch, in_runs, typed_rows
from jobcast.ingest.parsing.cells import Cells
from jobcast.ingest.parsing.decimals import decimal_mark, plain_numbers
from jobcast.ingest.parsing.delimited import Header, cells_of, csv_records, find_header, plain_name
from jobcast.ingest.parsing.frames import json_names, json_parts, parquet_names, parquet_parts
from jobcast.ingest.parsing.json_records import opens_json
from jobcast.ingest.parsing.times import Clock
from jobcast.ingest.parsing.values import captured, numbers
from jobcast.ingest.scripts.sacct import is_batch_scripts
from jobcast.ingest.source import Source
from jobcast.jobs import Floats

_OTHER_NAMES = {
    "time": ("timestamp", "datetime", "date", "minute"),
    **{name: (name.replace("second", "sec"), name.replace("_per_second", "/s")) for name in RATE_COLUMNS},
}
_JOB_NAMES = {"jobid", "submit"}

# Monitoring tools tell MB/s from MiB/s, as schedulers do not.
_UNIT_BYTES = {"b": 1.0} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("b", 1000.0), ("ib", 1024.0))
}
_WITH_UNIT = r"^(?P<count>.*?)\s*(?P<unit>(?:[kKMGT]i?)?B)/s$"


def is_traffic(source: Source) -> bool:
    table = _Table(source)
    if _is_parquet(source):
        return table.fits(parquet_names(source))
    if opens_json(source):
        return table.fits(json_names(source))
    if is_batch_scripts(source):  # A script may print such a header.
        return False
    return find_header(source, table.fits) is not None or table.fits(source.settings.columns or ())


def read_traffic(source: Source) -> Iterator[Batch]:
    table = _Table(source)
    if _is_parquet(source) or opens_json(source):
        parts = parquet_parts if _is_parquet(source) else json_parts
        yield from map(table.batch, parts(source, table.places, table.require))
        return
    header = find_header(source, table.fits)
    if header is None and not source.settings.columns:
        raise source.error(
            f"the file has no header row like {','.join(TRAFFIC_COLUMNS)}. "
            "If it has no header, list its columns with --columns. If they have other names, give "
            "--map time=COLUMN --map read_bytes_per_second=COLUMN --map write_bytes_per_second=COLUMN."
        )
    header = header or Header.given(source)
    table.require(header.names)
    for run in in_runs(csv_records(source, header)):
        yield table.batch(cells_of(run, table.places(header.names), header.names), header.delimiter)


def _is_parquet(source: Source) -> bool:
    return source.magic.startswith(b"PAR1")


class _Table:
    def __init__(self, source: Source) -> None:
        self._source, self._clock, self._decimal = source, Clock(source), source.settings.decimal
        self._mapped: dict[str, str] = {}
        self._factors: dict[str, float] = {}
        self._unit_of_heading: dict[str, float] = {}
        self._repeated_hour: set[float] = set()
        self._job_names = _JOB_NAMES | {plain_name(source.settings.mapping.get("job_id", "job_id"))}
        for name in TRAFFIC_COLUMNS:
            if heading := source.settings.mapping.get(name):
                stem, _, unit = heading.rpartition(":")
                if stem and (factor := _UNIT_BYTES.get(unit.lower().removesuffix("/s"))):
                    heading, self._unit_of_heading[name] = stem, factor
                self._mapped[name] = heading

    def places(self, names: Sequence[str]) -> dict[str, int]:
        found = {plain_name(name): place for place, name in reversed(list(enumerate(names)))}
        places = {}
        for name in TRAFFIC_COLUMNS:
            headings = map(plain_name, [self._mapped.get(name, name), name, *_OTHER_NAMES[name]])
            if (place := next((found[each] for each in headings if each in found), None)) is not None:
                places[name] = place
        return places

    def fits(self, names: Sequence[str]) -> bool:
        has_rates = bool(self.places(names).keys() - {"time"})
        return has_rates and self._job_names.isdisjoint(map(plain_name, names))

    def require(self, names: Sequence[str]) -> None:
        places, plain = self.places(names), [plain_name(name) for name in names]
        needed = ["time", *self._mapped, *(() if places.keys() - {"time"} else RATE_COLUMNS)]
        for name in needed:
            if name not in places:
                raise self._source.error(
                    f"the file has no column {self._mapped.get(name, name)!r}. Its columns are "
                    f"{', '.join(names)[:400]}. Say which holds {name} with --map {name}=COLUMN."
                )
        for name, place in places.items():
            if plain.count(plain[place]) > 1:
                raise self._source.error(
                    f"the file has more than one column named {names[place]!r}. Remove one."
                )
            if name in self._unit_of_heading and plain[place] == plain_name(self._mapped[name]):
                self._factors[name] = self._unit_of_heading[name]
        note = self._source.findings.note
        for name in RATE_COLUMNS:
            if name not in places:
                note(f"The file has no column {name}. It counts as zero, unless another table gives it.")
        if unused := [name for place, name in enumerate(names) if name and place not in places.values()]:
            note(f"These columns were not used: {', '.join(unused)[:400]}.")

    def batch(self, cells: Cells, delimiter: str | None = None) -> Batch:
        if delimiter and not self._decimal:
            advice = "Give --decimal point or --decimal comma."
            self._decimal = decimal_mark(self._source, cells, RATE_COLUMNS, delimiter, advice)
        values = {"time": self._times(cells)} | {name: self._rates(cells, name) for name in RATE_COLUMNS}
        origin = {"line": cells.lines, "text": cells.texts.to_pandas(), "fault": cells.faults}
        return Batch("traffic", typed_rows("traffic", {"source": TABLE, **values, **origin}))

    def _rates(self, cells: Cells, name: str) -> Floats:
        def parse(texts: pa.Array) -> Floats:
            rates = numbers(plain_numbers(texts, self._decimal)) * self._factors.get(name, 1)
            if len(others := np.flatnonzero(np.isnan(rates))):
                parts = captured(texts.take(others), _WITH_UNIT)
                units = pc.ascii_lower(parts["unit"]).to_pandas().map(_UNIT_BYTES).to_numpy(np.float64)
                rates[others] = numbers(plain_numbers(parts["count"], self._decimal)) * units
            # A running sum leaves rounding errors about zero, and an idle minute must not be lost to them.
            return np.where((rates < 0) & (rates > -1), 0, rates)

        return cells.parse(name, parse)

    def _times(self, cells: Cells) -> Floats:
        """When clocks go back, a local time comes twice. The order of the rows tells which pass each is of."""
        early, late = (readings["time"] for readings in self._clock.readings(cells, {"time": "time"}))
        rows = np.flatnonzero(early < late)
        if not len(rows):
            return early
        twice = pd.Series(early[rows])
        is_late = (twice.duplicated() | twice.isin(self._repeated_hour)).to_numpy()
        self._repeated_hour.update(twice)
        steps = np.diff(early)
        if (steps < 0).sum() > (steps > 0).sum():
            is_late = ~is_late
        elif self._source.resumed:
            # The first pass was read before. A row that was written just now is of the second.
            age = self._source.modified - late[rows]
            is_late = is_late | (~twice.duplicated(keep=False).to_numpy() & (age >= 0) & (age < 3600))
        early[rows[is_late]] = late[rows[is_late]]
        return early
