import numpy as np
import pytest

from jobcast.ingest.batches import typed_rows
from jobcast.validation import past
from jobcast.validation.report import IngestReport
from support.inputs import T0, ingest, table_csv


def day(number, users=range(8), jobs=5, name="user{}", **factors):
    """Users differ from each other by powers of ten, and from day to day by a little."""
    random = np.random.default_rng(number)
    return [
        {
            "job_id": f"{number}.{user}.{n}",
            "submit": T0,
            "start": T0,
            "end": T0 + 600,
            "user": name.format(user),
        }
        | {
            column: usual * 10 ** (user % 3) * random.uniform(0.7, 1.4) * factors.get(column, 1)
            for column, usual in {"requested_seconds": 3600, "write_bytes": 1e9, "mem_max_bytes": 1e8}.items()
        }
        for user in users
        for n in range(jobs)
    ]


def warnings(before, now, kind="jobs"):
    reports = []
    for rows in (before, now):
        sample, report = past.Sample(), IngestReport("file", "csv")
        sample.add(typed_rows(kind, rows))
        past.compare(sample, reports, lambda: typed_rows("jobs", before), report)
        reports.append(report)
    return reports[-1].warnings


@pytest.mark.parametrize("factor", [60, 1000, 1024, 1 / 60, 1 / 1024])
@pytest.mark.parametrize("column", ["requested_seconds", "write_bytes"])
def test_a_change_of_unit_is_caught(column, factor):
    (warning,) = warnings(day(1), day(2, **{column: factor}))
    assert warning.startswith(f"{column} may be in the wrong unit")
    assert ("larger" if factor > 1 else "smaller") in warning


@pytest.mark.parametrize("others", [range(0), range(1, 8)], ids=["alone", "among others"])
def test_one_users_sweep_is_no_change_of_unit(others):
    assert warnings(day(1), day(2, [0], 500, write_bytes=1e4) + day(3, others)) == []


def test_users_who_move_in_both_directions_are_no_change_of_unit():
    assert warnings(day(1), day(2, range(4), write_bytes=1e3) + day(3, range(4, 8), write_bytes=1e-3)) == []


def test_a_change_of_unit_is_caught_when_the_users_have_other_names():
    assert warnings(day(1), day(2, name="uid{}")) == []
    assert len(warnings(day(1), day(2, name="uid{}", mem_max_bytes=2**-20))) == 1


def test_a_monitors_rows_are_compared_by_their_median():
    def rows(amount):
        return [{"monitor_id": str(n), "moment": T0, "read_bytes": amount} for n in range(30)]

    assert warnings(rows(1e6), rows(1e8), "usage") == []
    assert len(warnings(rows(1e6), rows(1e9), "usage")) == 1


def test_the_earlier_jobs_are_those_of_the_same_site(any_home):
    ingest(any_home, table_csv(*day(1)))
    ingest(any_home, table_csv(*day(2, jobs=20, mem_max_bytes=1024)), site="other")
    (warning,) = ingest(any_home, table_csv(*day(3, mem_max_bytes=1024))).warnings
    assert warning.startswith("mem_max_bytes may be in the wrong unit")
