"""How many GPUs Slurm's jobs ask for, and of which type, from cells under sacct's column names."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jobcast.ingest.logs.slurm.amounts import count
from jobcast.ingest.parsing.cells import Cells, above_zero, first_known, strings
from jobcast.ingest.parsing.values import matches, numbers
from jobcast.ingest.requests.slurm import gpu_count, gpu_type
from jobcast.jobs import Floats, Mask

_REQUESTS = ("tresperjob", "trespernode", "trespersocket", "trespertask", "reqgres")
_ALLOCATIONS = ("gresdetail", "alloctres", "allocgres", "tresinforce")


def requested_gpus(cells: Cells, nodes: Floats) -> Floats:
    """TRES lists have GPUs only at sites that account for them. The other columns have the request itself."""

    def listed(name: str) -> Floats:
        return cells.parse(name, gpu_counts, None)

    sockets = np.fmax(cells.parse("socketspernode", numbers, None), 1)
    old_request = listed("reqgres") * np.where(matches(cells.raw("reqgres"), "PER_JOB"), 1, np.fmax(nodes, 1))
    accounted = np.fmax.reduce([listed(name) for name in ("reqtres", "alloctres", "allocgres")])
    asked = [
        listed("tresperjob"),
        listed("trespernode") * np.fmax(nodes, 1),
        listed("trespersocket") * sockets * np.fmax(nodes, 1),
        listed("trespertask") * first_known(count(cells, "ntasks"), nodes),
        old_request,
    ]
    return first_known(*map(above_zero, [accounted, *asked]), accounted, old_request)


def gpu_counts(lists: pa.Array) -> Floats:
    counts = np.full(len(lists), np.nan)
    for row, listed in enumerate(_without_scopes(lists)):
        with suppress(ValueError):
            counts[row] = np.nan if listed is None else gpu_count(listed)
    return counts


def gpu_types(cells: Cells, gpus: Floats, started: Mask) -> dict[str, "pd.Series[str]"]:
    """The type that each job asked for, and the type that it was given. The second is never taken for the first.

    Some formats have one list for both, `tresinforce`. It holds the request only until the job starts.
    """
    has_gpus = gpus > 0
    is_allocation = started & np.asarray(cells.raw("tresinforce").is_valid())
    asked = pc.coalesce(
        _types(cells, _REQUESTS, has_gpus), _types(cells, ["reqtres"], has_gpus & ~is_allocation)
    )
    given = _types(cells, _ALLOCATIONS, has_gpus & started)
    return {"gpu_type": asked.to_pandas(), "allocated_gpu_type": given.to_pandas()}


def _types(cells: Cells, names: Sequence[str], wanted: Mask) -> pa.Array:
    """For the `wanted` rows, from the first of these columns that names one."""
    found = pa.nulls(len(cells), pa.large_string())
    for name in names:
        if name in cells and wanted.any():
            lists, places = cells.distinct(name)
            types: list[str | None] = [None] * len(lists)
            used = np.unique(places[wanted])
            for place, listed in zip(used.tolist(), _without_scopes(lists.take(used)), strict=True):
                with suppress(ValueError):
                    types[place] = gpu_type(listed or "")
            found = pc.coalesce(found, strings(types).take(pa.array(places, mask=~wanted)))
    return found


def _without_scopes(lists: pa.Array) -> list[str | None]:
    """Up to 20.02, ReqGRES may say what its counts are for, as in `PER_NODE:gpu:4`."""
    plain: list[str | None] = pc.replace_substring_regex(lists, r"PER_[A-Z]+:", "").to_pylist()
    return plain
