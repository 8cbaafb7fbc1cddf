from jobcast.jobs import as_it_stood, in_submission_order, job_table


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
