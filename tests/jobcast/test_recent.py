import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from jobcast.recent import kept_rows


def test_a_sweep_pushes_out_neither_a_rare_users_jobs_nor_the_queue():
    users = np.array([1, 1, 2] + [0] * 100)
    left = np.append([1, 2, np.inf], np.arange(10, 110))
    assert np.flatnonzero(kept_rows(users, left, 10)).tolist() == [0, 1, 2, *range(95, 103)]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(-1, 3), st.integers(0, 9)), min_size=1, max_size=40), st.integers(1, 12)
)
def test_thinning_after_every_job_keeps_the_same_as_thinning_once(jobs, most):
    users, left = np.array(jobs).T
    held = np.empty(0, dtype=int)
    for row in range(len(jobs)):
        held = np.append(held, row)
        held = held[kept_rows(users[held], left[held], most)]
    assert held.tolist() == np.flatnonzero(kept_rows(users, left, most)).tolist()
    assert len(held) == min(most, len(jobs))
