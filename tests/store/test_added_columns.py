"""What was stored before the job table had GPU types."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd

from jobcast.jobs import COLUMNS, column_array, job_table
from jobcast.store.history_cache import Mark, read_history, write_changes, write_history
from jobcast.store.records import _digests
from support.inputs import T0

JOBS = job_table([{"job_id": "1", "submit": T0, "limit_seconds": 60}, {"job_id": "2", "submit": T0}])


def test_a_record_keeps_its_digest_until_it_has_a_type():
    def hashed(table):
        return pd.util.hash_pandas_object(table, index=False).to_numpy().view(np.int64)

    first, in_force = hashed(JOBS.loc[:, :"write_bytes"]), JOBS.loc[:, "allocated_queue":"mem_max_node_bytes"]
    assert _digests(JOBS).tolist() == [first[0] ^ hashed(in_force)[0], first[1]]
    typed = job_table(JOBS.assign(gpu_type=["a100", None]))
    assert (_digests(typed) == _digests(JOBS)).tolist() == [False, True]


def test_a_cached_history_without_the_columns_is_read_and_then_written_anew(tmp_path):
    path, columns = tmp_path / "history.db", {name: column_array(JOBS, name) for name in COLUMNS}
    write_history(path, Mark(1, 9), columns | {"id": np.arange(2)})
    with closing(sqlite3.connect(path)) as file:
        file.execute("ALTER TABLE jobs DROP COLUMN gpu_type")
    assert read_history(path)[1]["gpu_type"].isna().tolist() == [True, True]
    assert not write_changes(path, 1, Mark(2, 9), np.arange(0), columns | {"id": np.arange(2, 4)})
