import math

from jobcast.jobs import as_it_stood, in_submission_order, job_table, runtime_seconds


def test_a_rewound_table_holds_nothing_later():
    done = {"state": "completed", "read_bytes": 5, "allocated_cpus": 2}
    times = [(0, 1, 9), (0, 5, 20), (0, 15, 20), (0, None, 20), (11, 12, 13)]
    jobs = job_table([done | {"submit": submit, "start": start, "end": end} for submit, start, end in times])
    past = as_it_stood(jobs, 10)
    assert past["state"].tolist() == ["completed", "running", "pending", "pending"]
    assert past[["start", "end", "read_bytes", "allocated_cpus"]].count().tolist() == [2, 1, 1, 2]


def test_ties_in_submission_go_by_number():
    jobs = job_table([{"job_id": job_id, "submit": 5} for job_id in ("10", "9", "100")])
    assert in_submission_order(jobs)["job_id"].tolist() == ["9", "10", "100"]


def test_a_rewound_table_holds_no_value_that_may_have_been_set_later():
    job = {"submit": 0, "requested_seconds": 600, "limit_seconds": 9000, "suspended_seconds": 5}
    times = [(1, 50), (900, 5000), (900, None), (2000, 5000), (1, 5000)]
    jobs = job_table([job | {"start": start, "end": end, "allocated_queue": "big"} for start, end in times])
    past = as_it_stood(jobs, 1000).fillna({"limit_seconds": 0, "suspended_seconds": 0, "allocated_queue": ""})
    assert past["limit_seconds"].tolist() == [9000, 0, 0, 0, math.inf]
    assert past["suspended_seconds"].tolist() == [5, 0, 0, 0, 0]
    assert past["allocated_queue"].tolist() == ["big", "big", "big", "", "big"]


def test_suspended_time_is_no_part_of_a_runtime():
    jobs = job_table([{"start": 10, "end": 110, "suspended_seconds": each} for each in (None, 30, 101)])
    assert runtime_seconds(jobs).tolist() == [100, 70, 0]
    assert runtime_seconds(jobs, until=60).tolist() == [50, 20, 0]
