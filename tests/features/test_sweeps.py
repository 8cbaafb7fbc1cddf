import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jobcast.features.history import History
from jobcast.features.precedents.index import BY_SIBLING, past_of
from jobcast.features.sweeps import GAP_SECONDS, sweeps_of
from jobcast.jobs import Submissions, job_table


def test_a_sweep_is_one_users_equal_requests_in_quick_succession():
    first = {"user": "ada", "name": "fit-1", "cpus": 4, "submit": 0}
    others = [
        {"name": "fit-2", "submit": GAP_SECONDS},
        {"name": "fit-3", "submit": 2 * GAP_SECONDS},
        {"submit": 3 * GAP_SECONDS + 1},
        {"user": "bob"},
        {"name": "plot-1"},
        {"cpus": 8},
    ]
    jobs = Submissions.of_records([first, *(first | other for other in others)])
    assert sweeps_of(jobs).tolist() == [0, 0, 0, 1, 2, 3, 4]
    assert sweeps_of(jobs.take(slice(0))).tolist() == []


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from([0, 1, 300, 301])), min_size=1, max_size=30))
def test_the_precedents_index_has_the_same_sweeps(steps):
    users, gaps = zip(*steps, strict=True)
    history = History(
        job_table({"job_id": [*map(str, range(len(steps)))], "user": users, "submit": np.cumsum(gaps)})
    )
    sweeps, past, submit = sweeps_of(history.jobs), past_of(history), history.jobs.submit
    for row, user in enumerate(users):
        assert past.sweep_place[BY_SIBLING, row] == (sweeps[:row] == sweeps[row]).sum()
        earlier = [other for other in range(row) if users[other] == user and submit[other] < submit[row]]
        assert past.previous[BY_SIBLING, row] == max(earlier, default=-1)
