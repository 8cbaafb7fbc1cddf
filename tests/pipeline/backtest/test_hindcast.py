import numpy as np
import pytest

from jobcast.features.history import History
from jobcast.jobs import job_table
from jobcast.pipeline.backtest.hindcast import Asked, Hindcaster
from jobcast.settings.training import TrainingSettings


@pytest.mark.parametrize(("lag_seconds", "expected"), [(0, 200), (300, 100)])
def test_a_backtests_model_learns_of_an_end_only_after_the_ingest_lag(lag_seconds, expected):
    """The second job ends a minute before the third is submitted."""
    times = [(0, 100), (1000, 1300), (1360, 2000)]
    jobs = [{"job_id": str(start), "submit": start, "start": start, "end": end} for start, end in times]
    hindcaster = Hindcaster(History(job_table(jobs)), "last2", TrainingSettings(), lag_seconds)
    last = np.array([2])
    later = Asked.unstarted(hindcaster.history, last, np.array([1400.0]))
    assert hindcaster.at_submission("runtime", last).estimate == [expected]
    assert hindcaster.at_moments("runtime", later).estimate == [expected]


def test_questions_at_submission_get_the_replays_answers(site_jobs):
    history, rows = History(site_jobs), np.arange(100, 600)
    hindcaster = Hindcaster(history, "rf", TrainingSettings(options={"rf": {"trees": 3}}), 300)
    asked = Asked.unstarted(history, rows, history.jobs.submit[rows])
    later = hindcaster.at_moments("runtime", asked)
    assert np.array_equal(later.quantiles, hindcaster.at_submission("runtime", rows).quantiles)
    assert len(hindcaster.at_moments("runtime", asked.take(rows[:0]))) == 0
