"""Moves whole tables between pandas and SQL, by each database's quickest route."""

import json
from collections.abc import Collection, Iterable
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
    Dialect,
    Float,
    Integer,
    Select,
    Table,
    any_,
    func,
    literal,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite

_SQLITE_PARAMETERS = 32_000


def among(connection: Connection, column: ColumnElement[Any], values: Iterable[Any]) -> ColumnElement[bool]:
    """`column IN values` with one parameter, so that no limit on their number applies."""
    listed = values.tolist() if hasattr(values, "tolist") else list(values)
    if connection.dialect.name == "sqlite":
        return column.in_(select(func.json_each(json.dumps(listed)).table_valued("value").c.value))
    return column == any_(literal(listed, ARRAY(column.type)))


def upsert(dialect: Dialect, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An insert that takes an `on_conflict_` clause."""
    return sqlite.insert(table) if dialect.name == "sqlite" else postgresql.insert(table)


def read_arrow(connection: Connection, query: Select[*tuple[Any, ...]]) -> pa.Table:
    schema = arrow_schema(query.selected_columns)
    with connection.execute(query) as result:
        rows = result.cursor.fetchall()
    values = list(zip(*rows, strict=True)) or [()] * len(schema)
    return pa.table(
        [pa.array(found, kind) for found, kind in zip(values, schema.types, strict=True)], schema=schema
    )


def read_frame(connection: Connection, query: Select[*tuple[Any, ...]]) -> pd.DataFrame:
    frame: pd.DataFrame = read_arrow(connection, query).to_pandas()
    return frame


def arrow_schema(columns: Iterable[ColumnElement[Any]]) -> pa.Schema:
    return pa.schema([(column.key, _arrow_type(column)) for column in columns])


def _arrow_type(column: ColumnElement[Any]) -> pa.DataType:
    if isinstance(column.type, Float):
        return pa.float64()
    return pa.int64() if isinstance(column.type, Integer) else pa.large_string()


def insert_frame(connection: Connection, table: Table, frame: pd.DataFrame, **constants: Any) -> None:
    """Inserts the columns that `table` has. NaN becomes NULL."""
    if frame.empty:
        return
    known = {name: frame[name] for name in frame.columns if name in table.c and frame[name].notna().any()}
    given = {name: value for name, value in constants.items() if name in table.c and value is not None}
    frame = pd.DataFrame({name: known[name] for name in known if name not in constants}, copy=False)
    names = ", ".join(f'"{name}"' for name in (*frame.columns, *given))
    if connection.dialect.name == "sqlite":
        _insert_values(connection, f"INSERT INTO {table.name} ({names})", frame, list(given.values()))
        return
    frame = frame.assign(**given)
    text = BytesIO()
    options = pyarrow.csv.WriteOptions(include_header=False)
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), text, options)
    driver: Any = connection.connection.driver_connection
    with driver.cursor() as cursor, cursor.copy(f"COPY {table.name} ({names}) FROM STDIN CSV") as copy:
        copy.write(text.getbuffer())


def _insert_values(connection: Connection, insert: str, frame: pd.DataFrame, constants: list[Any]) -> None:
    """Many rows a statement: the driver gives up Python's lock for each one, and must wait to get it back."""
    columns = [_python_values(column) for _, column in frame.items()]
    width, done = len(columns), 0
    # Compiling a statement costs more than running it, so the same few are used again.
    for step in (_SQLITE_PARAMETERS // width, 64, 8, 1):
        rows = ",".join([f"({','.join('?' * width)})"] * step)
        statement = f"{insert} SELECT *{', ?' * len(constants)} FROM (VALUES {rows})"
        values = [*constants, *[None] * (width * step)]
        while len(frame) - done >= step:
            for place, column in enumerate(columns, len(constants)):
                values[place::width] = column[done : done + step]
            connection.exec_driver_sql(statement, tuple(values))
            done += step


def _python_values(column: "pd.Series[Any]") -> list[Any]:
    """SQLite stores NaN as NULL, and Python binds it several times faster than None."""
    if pd.api.types.is_numeric_dtype(column):
        return column.tolist()
    codes, values = pd.factorize(column)
    texts: list[Any] = np.append(np.asarray(values, dtype=object), np.nan)[codes].tolist()
    return texts


def pack(table: pa.Table | pd.DataFrame) -> bytes:
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False).replace_schema_metadata()
    sink = BytesIO()
    with pa.ipc.new_stream(
        sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    ) as writer:
        writer.write_table(table)
    return sink.getvalue()


def unpack(blob: bytes, columns: Collection[str] | None = None) -> pa.Table:
    """Columns that are not asked for are not decompressed."""
    wanted = None
    if columns is not None:
        wanted = [
            place for place, name in enumerate(pa.ipc.open_stream(blob).schema.names) if name in columns
        ]
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=wanted)
    return pa.ipc.open_stream(blob, options=options).read_all()
