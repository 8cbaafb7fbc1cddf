import io

import h5py
import pytest

from jobcast.errors import InputError
from jobcast.ingest.monitors import colmet as colmet_module
from support.inputs import MIB, colmet, read

RANKS = [("n1", 0, 0, 0, 0, 0), ("n1", 10, 40, 100, 5, 6), ("n1", 20, 80, 200, 7, 8)]


@pytest.mark.parametrize("old_layout", [False, True])
@pytest.mark.parametrize(("memory", "processes"), [("ranks", 4), ("threads", 1)])
def test_colmet_usage(old_layout, memory, processes):
    (row,) = read(colmet({7: RANKS}, old_layout=old_layout), colmet_memory=memory).rows.itertuples()
    assert (row.monitor_id, row.cpu_seconds, row.read_bytes, row.write_bytes) == ("7", 80, 7, 8)
    assert (row.mem_avg_bytes, row.mem_max_bytes) == (200 * MIB * processes, 300 * MIB * processes)


def test_a_restart_of_colmets_daemon_is_not_counted_twice():
    (row,) = read(colmet({7: [*RANKS, ("n1", 25, 0, 0, 0, 0), ("n1", 30, 60, 200, 3, 3)]})).rows.itertuples()
    assert (row.cpu_seconds, row.read_bytes) == (80, 7)


def test_colmet_read_in_slices_finds_the_same_extremes(monkeypatch):
    nodes = [("n1", 10 * n, [7], 100 + n, 200 + 2 * n, 9) for n in range(3)]
    columns = ["cpu_seconds", "mem_max_bytes", "read_bytes", "read_base"]
    whole = read(colmet({7: RANKS}, nodes))
    monkeypatch.setattr(colmet_module, "_SLICE_BYTES", 1)
    monkeypatch.setattr(colmet_module, "_SAMPLES_AT_ONCE", 1)
    sliced = read(colmet({7: RANKS}, nodes))
    assert sliced.rows.groupby("source")[columns].max().equals(whole.rows.groupby("source")[columns].max())
    assert sliced.batches[-1].io.equals(whole.batches[-1].io)


def test_colmets_sums_of_squares_are_not_taken_for_bytes():
    result = read(colmet({7: RANKS}, [("n1", 0, [7], 0, 0, 0), ("n1", 20, [7], 5 * MIB**2, 0, 5)]))
    assert set(result.rows["source"]) == {"colmet"} and "sums of squares" in result.notes[0]


def test_hdf5_that_is_not_colmets_says_what_it_lacks():
    with pytest.raises(InputError, match="no Colmet table"):
        read(colmet({}))


def test_a_named_type_in_hdf5_is_not_taken_for_a_table():
    content = io.BytesIO(colmet({7: RANKS}))
    with h5py.File(content, "a") as file:
        file["job_7/kind"] = file["job_7/taskstats_default"].dtype
    assert len(read(content.getvalue()).rows) == 1
