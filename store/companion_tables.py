"""What MLflow and Prefect have no call for, and is therefore done in their own tables."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import Connection, Engine, bindparam, create_engine, inspect, text

from jobcast.store.wiping import ask_for_wipe, wipe_if_asked

# MLflow records where artifacts are by absolute address.
_ARTIFACT_COLUMNS = {
    "experiments": ("artifact_location",),
    "runs": ("artifact_uri",),
    "model_versions": ("source", "storage_location"),
}
_RUNS_A_STEP = 100

# Where Prefect keeps what a flow said, and what takes the place of a row that names an erased user.
_PREFECT_TEXTS = (
    ("log", "message", None),
    *(
        (table, column, None)
        for table in ("artifact", "artifact_collection")
        for column in ("data", "description")
    ),
    *(("events", column, None) for column in ("resource", "payload")),
    ("event_resources", "resource", None),
    *((table, "message", "NULL") for table in ("flow_run_state", "task_run_state")),
    ("flow_run", "parameters", "CASE WHEN end_time IS NULL THEN parameters ELSE '{}' END"),
)


@contextmanager
def _opened(url: str) -> Iterator[Engine]:
    engine = create_engine(url, connect_args={"timeout": 60} if url.startswith("sqlite") else {})
    try:
        yield engine
    finally:
        engine.dispose()


def _for_ids(connection: Connection, statement: str, ids: Sequence[object]) -> None:
    connection.execute(text(statement).bindparams(bindparam("ids", expanding=True)), {"ids": list(ids)})


def artifact_addresses(mlflow_url: str) -> list[str]:
    queries = [
        f"SELECT {column} FROM {table}" for table, columns in _ARTIFACT_COLUMNS.items() for column in columns
    ]
    with _opened(mlflow_url) as engine, engine.connect() as connection:
        return [address for address in connection.scalars(text(" UNION ".join(queries))) if address]


def move_artifacts(mlflow_url: str, old: str, new: str) -> None:
    with _opened(mlflow_url) as engine, engine.begin() as connection:
        for table, columns in _ARTIFACT_COLUMNS.items():
            for column in columns:
                statement = text(f"UPDATE {table} SET {column} = replace({column}, :old, :new)")
                connection.execute(statement, {"old": old, "new": new})


def deleted_runs(mlflow_url: str, experiment: str, before: float) -> list[str]:
    """Those that began before `before`. One that a version still needs was deleted by mistake, and is left out."""
    query = text(
        "SELECT run_uuid FROM runs JOIN experiments USING (experiment_id) "
        "WHERE experiments.name = :name AND runs.lifecycle_stage = 'deleted' AND start_time < :before "
        "AND run_uuid NOT IN (SELECT run_id FROM model_versions WHERE run_id IS NOT NULL)"
    )
    with _opened(mlflow_url) as engine, engine.connect() as connection:
        return list(connection.scalars(query, {"name": experiment, "before": before * 1000}))


def purge_runs(mlflow_url: str, run_ids: Sequence[str]) -> None:
    """MLflow only marks a run as deleted, and keeps all its rows."""
    if not run_ids:
        return
    with _opened(mlflow_url) as engine:
        children = [
            (table, key["constrained_columns"][0])
            for (_, table), keys in inspect(engine).get_multi_foreign_keys().items()
            for key in keys
            if key["referred_table"] == "runs"
        ]
        for first in range(0, len(run_ids), _RUNS_A_STEP):
            with engine.begin() as connection:
                for table, column in (*children, ("runs", "run_uuid")):
                    _for_ids(
                        connection,
                        f"DELETE FROM {table} WHERE {column} IN :ids",
                        run_ids[first : first + _RUNS_A_STEP],
                    )


def purge_versions(mlflow_url: str, site: str) -> None:
    """Each model's highest version stays, even if deleted, since MLflow numbers the next one from it."""
    deleted = (
        "SELECT name, version FROM model_versions AS own WHERE current_stage = 'Deleted_Internal' "
        "AND substr(name, 1, :length) = :prefix "
        "AND version < (SELECT max(version) FROM model_versions WHERE name = own.name)"
    )
    with _opened(mlflow_url) as engine, engine.begin() as connection:
        for table in ("model_version_tags", "model_versions"):
            statement = text(f"DELETE FROM {table} WHERE (name, version) IN ({deleted})")
            connection.execute(statement, {"prefix": f"{site}.", "length": len(site) + 1})


def erase_from_prefect(prefect_url: str, user: str, name: re.Pattern[str]) -> str | None:
    """Deletes the logs, artifacts and events that name the user. Returns why the file was not wiped, if it was not."""
    escaped = json.dumps(user)[1:-1]
    with _opened(prefect_url) as engine:
        tables = inspect(engine).get_table_names()
        with engine.begin() as connection:
            find = "strpos" if engine.dialect.name == "postgresql" else "instr"
            for table, column, blank in (each for each in _PREFECT_TEXTS if each[0] in tables):
                said = f"replace(CAST({column} AS TEXT), :escaped, :user)"
                query = text(f"SELECT id, {said} FROM {table} WHERE {find}({said}, :user) > 0")
                for row, words in connection.execute(query, {"user": user, "escaped": escaped}).all():
                    if name.search(words):
                        change = f"UPDATE {table} SET {column} = {blank}" if blank else f"DELETE FROM {table}"
                        _for_ids(connection, f"{change} WHERE id IN :ids", [row])
            ask_for_wipe(connection)
        return wipe_if_asked(engine, reader_seconds=0)
