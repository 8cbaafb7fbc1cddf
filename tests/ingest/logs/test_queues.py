import pytest

from support.inputs import read, sacct


@pytest.mark.parametrize(
    ("job_id", "indices"),
    [
        ("5_[9201-10000%500]", list(range(9201, 10001))),
        ("5_[1,3,10-14:2]", [1, 3, 10, 12, 14]),
        ("5_[4]", [4]),
        ("5_[0x35]", [0, 2, 4, 5]),
        ("5_[1-2,7,1...]", [1, 2, 7]),
        ("5_[1-2,7,1", [1, 2, 7]),
    ],
)
def test_waiting_array_tasks_are_each_a_job(job_id, indices):
    table = read(sacct({"JobID": job_id, "JobIDRaw": 5, "State": "PENDING"})).table
    assert table["job_id"].tolist() == [f"5_{index}" for index in indices]
    assert table["array_index"].tolist() == indices
    assert set(table["state"]) == {"pending"} and table[["start", "raw_id"]].isna().all().all()


def test_an_array_past_the_limit_is_a_fault():
    assert "limit" in read(sacct({"JobID": "5_[0-999999999]", "State": "PENDING"})).faults[2]


def test_an_array_that_would_copy_too_much_text_is_a_fault_and_the_others_are_read():
    waiting = {"State": "PENDING", "JobName": "x" * 100_000}
    found = read(sacct(waiting | {"JobID": "5_[1-20000]"}, waiting | {"JobID": "6_[1-2]"}))
    assert "the name has 100,000 characters, too many for an array of 20,000" in found.faults[2]
    assert found.table["job_id"].tolist() == ["6_1", "6_2"]
