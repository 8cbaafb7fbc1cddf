"""Turns stored jobs into a job table: ordered, with their scripts, and with what the live queue last said."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection, select

from jobcast.jobs import SCRIPT_DTYPE, Rows
from jobcast.store import pages
from jobcast.store.frames import among, arrow_schema, read_arrow
from jobcast.store.listings import LISTING_COLUMNS, apply_latest_listing
from jobcast.store.schema.jobs import jobs, scripts

# From this many jobs of one page on, unpacking the page is quicker than reading their rows.
_WORTH_A_PAGE = 200
_SCRIPTS_AT_ONCE = 5_000


def columns_to_read(columns: Sequence[str]) -> list[str]:
    """Those, and the ones that `as_job_table` works with."""
    return list(dict.fromkeys([*columns, "job_id", "end", *LISTING_COLUMNS]))


def read_ids(connection: Connection, site_id: int, ids: Rows, columns: Sequence[str]) -> list[pa.Table]:
    """`ids` are ascending, and `columns` include `id`."""
    parts, scattered = [], np.full(len(ids), True)
    numbers = np.unique(pages.page_numbers(ids), return_index=True, return_counts=True)
    for page, begin, count in zip(*numbers, strict=True):
        if count >= _WORTH_A_PAGE:
            table, own = pages.read_page(connection, site_id, int(page), columns), slice(begin, begin + count)
            parts.append(table.filter(np.isin(table["id"].to_numpy(), ids[own])))
            scattered[own] = False
    rest = ids[scattered]
    for begin in range(0, len(rest), pages.PAGE_JOBS):
        wanted = among(connection, jobs.c.id, rest[begin : begin + pages.PAGE_JOBS])
        parts.append(read_arrow(connection, select(*jobs.c[tuple(columns)]).where(wanted)))
    return parts


def in_order(parts: list[pa.Table], columns: Sequence[str]) -> pa.Table:
    """One table, in order of submission. Empties `parts`, to free them."""
    table = pa.concat_tables([arrow_schema(jobs.c[tuple(columns)]).empty_table(), *parts])
    parts.clear()
    keys = {"submit": table["submit"], "length": pc.utf8_length(table["job_id"]), "id": table["job_id"]}
    return table.take(pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys]))


def as_job_table(
    connection: Connection, site_id: int, table: pa.Table, columns: Sequence[str]
) -> pd.DataFrame:
    """A job with a start, no end and no state is taken to be running, until the live queue shows that it is not."""
    frame: pd.DataFrame = table.to_pandas()
    if "script" in columns:
        frame["script"] = _scripts(connection, site_id, frame["script"])
    frame.loc[frame["state"].isna() & frame["start"].notna() & frame["end"].isna(), "state"] = "running"
    apply_latest_listing(connection, site_id, frame)
    return frame[list(columns)]


def _scripts(connection: Connection, site_id: int, keys: "pd.Series[str]") -> "pd.Series[str]":
    codes, distinct = pd.factorize(keys)
    names, texts = distinct.tolist(), np.full(len(distinct) + 1, np.nan, dtype=object)
    for begin in range(0, len(names), _SCRIPTS_AT_ONCE):
        places = {name: place for place, name in enumerate(names[begin : begin + _SCRIPTS_AT_ONCE], begin)}
        wanted = scripts.c.site_id == site_id, among(connection, scripts.c.key, places)
        for key, text in connection.execute(select(*scripts.c["key", "text"]).where(*wanted)):
            texts[places[key]] = text
    return pd.Series(texts[codes], dtype=SCRIPT_DTYPE)
