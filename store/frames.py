"""Moves whole tables between pandas and SQL, by each database's quickest route."""

import json
from collections.abc import Iterable
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    Float,
    Integer,
    Select,
    Table,
    any_,
    func,
    literal,
    select,
)


def among(connection: Connection, column: ColumnElement[Any], values: Iterable[Any]) -> ColumnElement[bool]:
    """`column IN values` with one parameter, so that no limit on their number applies."""
    listed = values.tolist() if hasattr(values, "tolist") else list(values)
    if connection.dialect.name == "sqlite":
        return column.in_(select(func.json_each(json.dumps(listed)).table_valued("value").c.value))
    return column == any_(literal(listed, ARRAY(column.type)))


def read_arrow(connection: Connection, query: Select[*tuple[Any, ...]]) -> pa.Table:
    wanted = query.selected_columns
    with connection.execute(query) as result:
        rows = result.cursor.fetchall()
    values = list(zip(*rows, strict=True)) or [()] * len(wanted)
    arrays = [pa.array(found, _arrow_type(column)) for column, found in zip(wanted, values, strict=True)]
    return pa.table(arrays, names=wanted.keys())


def read_frame(connection: Connection, query: Select[*tuple[Any, ...]]) -> pd.DataFrame:
    frame: pd.DataFrame = read_arrow(connection, query).to_pandas()
    return frame


def _arrow_type(column: ColumnElement[Any]) -> pa.DataType:
    if isinstance(column.type, Float):
        return pa.float64()
    return pa.int64() if isinstance(column.type, Integer) else pa.large_string()


def insert_frame(connection: Connection, table: Table, frame: pd.DataFrame, **constants: Any) -> None:
    """Inserts the columns that `table` has. NaN becomes NULL."""
    if frame.empty:
        return
    frame = frame.assign(**constants)
    frame = frame[[name for name in frame.columns if name in table.c and frame[name].notna().any()]]
    names = ", ".join(f'"{name}"' for name in frame.columns)
    if connection.dialect.name == "sqlite":
        rows = list(zip(*(_python_values(frame[name]) for name in frame.columns), strict=True))
        marks = ", ".join("?" * frame.shape[1])
        connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) VALUES ({marks})", rows)
        return
    text = BytesIO()
    options = pyarrow.csv.WriteOptions(include_header=False)
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), text, options)
    driver: Any = connection.connection.driver_connection
    with driver.cursor() as cursor, cursor.copy(f"COPY {table.name} ({names}) FROM STDIN CSV") as copy:
        copy.write(text.getbuffer())


def _python_values(column: "pd.Series[Any]") -> list[Any]:
    """SQLite stores NaN as NULL, and Python binds it several times faster than None."""
    if pd.api.types.is_numeric_dtype(column):
        return column.tolist()
    codes, values = pd.factorize(column)
    return list(np.append(np.asarray(values, dtype=object), np.nan)[codes].tolist())


def pack(table: pa.Table | pd.DataFrame) -> bytes:
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False).replace_schema_metadata()
    sink = BytesIO()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    return sink.getvalue()


def unpack(blob: bytes) -> pa.Table:
    return pa.ipc.open_stream(blob).read_all()
