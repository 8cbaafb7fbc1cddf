import numpy as np
import pandas as pd

from jobcast.pipeline.slurm.requests import Requests
from jobcast.store.audit import DONE, DRY_RUN, Entry


def test_only_a_limit_that_jobcast_set_is_put_back():
    changes = [("7_[1-3]", "60", DONE), ("8", "UNLIMITED", "did not finish"), ("9", "60", DRY_RUN)]
    requests = Requests(Entry(0, job_id, "limits", old, "15", outcome) for job_id, old, outcome in changes)
    limits = [900.0, 36_000, 900, 900, 900]
    rows = pd.DataFrame(
        {"job_id": ["7_1", "7_2", "8", "9", "70"], "requested_seconds": limits, "limit_seconds": limits}
    )
    requests.restore(rows)
    np.testing.assert_array_equal(rows["requested_seconds"], [3600, 36_000, np.nan, 900, 900])
    assert rows["limit_seconds"].tolist() == limits


def test_a_soft_limit_counts_only_for_a_job_that_it_ended():
    changes = [Entry(0, "7_[1-3]", "soft_limits", *limits, DONE) for limits in (("60", "15"), ("15", "60"))]
    limits = [900.0, 900, 3600, 900]
    rows = pd.DataFrame(
        {"job_id": ["7_1", "7_2", "7_3", "8"], "requested_seconds": limits, "limit_seconds": limits}
    )
    rows["state"] = ["pending", "timeout", "running", "pending"]
    Requests(changes, {("8", 900): 7200}).restore(rows)
    assert rows["requested_seconds"].tolist() == [3600, 3600, 3600, 7200]
    assert rows["limit_seconds"].tolist() == [3600, 900, 3600, 7200]
