import sys

import pytest

from jobcast.errors import InputError
from jobcast.ingest.monitors.darshan_logs import total_bytes
from support.inputs import read


@pytest.mark.parametrize(
    ("counts", "total"),
    [
        ({"POSIX": [40], "MPI-IO": [8000], "STDIO": [5]}, 8005),
        ({"POSIX": [4_300_000_000_000], "MPI-IO": [9_000_000_000_000, -7]}, 4_300_000_000_000),
        ({"STDIO": [5]}, 5),
        ({}, None),
    ],
)
def test_darshan_totals(counts, total):
    assert total_bytes(counts) == total


DARSHAN_HEADER = b"3.21\0\0\0\0" + (6567223).to_bytes(8, "little")


def test_a_damaged_darshan_log_is_refused():
    pytest.importorskip("darshan")
    with pytest.raises(InputError, match="cut short or damaged"):
        read(DARSHAN_HEADER + b"\x01" * 400)


def test_darshan_without_the_extra_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "darshan", None)
    with pytest.raises(InputError, match=r"jobcast\[darshan\]"):
        read(DARSHAN_HEADER)
