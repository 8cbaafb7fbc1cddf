"""Training reads a bounded part of the store, and scores on what the service would have kept."""

import numpy as np

from jobcast.features.history import History
from jobcast.home import Home
from jobcast.jobs import as_it_stood, job_table
from jobcast.models.baselines import LastTwo
from jobcast.pipeline.training import data
from jobcast.pipeline.training.contest import plan_contests
from jobcast.settings.training import TrainingSettings
from jobcast.store.database import open_database
from jobcast.store.history import load_history
from jobcast.targets import RUNTIME
from support.sites import FIRST, by_user, configured, steady_jobs, store

BOUNDED = "[defaults]\nhistory_jobs = 40\ntraining = { window_jobs = 100, fit_jobs = 100 }\n"


def test_it_reads_the_window_and_what_the_service_knew_before_it():
    jobs = steady_jobs(0, 400, by_user)
    jobs.loc[3, "user"] = "rare"
    store(home := configured(Home(), BOUNDED), "s", jobs)
    history = data.training_history(home, "s")
    assert len(history) == 140
    assert {"3", *map(str, range(300, 400))} <= set(history.jobs.job_id)
    assert len(data.outline(home, "s")) == 100

    moment = FIRST + 250 * 1200 + 7
    past = data.training_history(home, "s", moment)
    assert len(past) == 141
    assert np.nanmax(past.end) < moment

    queries = history.queries(np.array([120]))
    served = load_history(open_database(home), "s", 40, queries.as_of[0]).jobs
    assert (
        data.as_served(history, 40, 1).history_for(queries).jobs.job_id.tolist() == served["job_id"].tolist()
    )
    assert data.as_served(history, 140, 1) is None


def test_a_model_that_searches_the_history_is_scored_on_what_the_service_keeps():
    sizes = []

    class Searching(LastTwo):
        searches_history = True

        def _predict(self, queries, history):
            sizes.append(len(history))
            return super()._predict(queries, history)

    history = History(steady_jobs(0, 400, by_user))
    settings = TrainingSettings(retrain_every_jobs=20, models=["last2"])
    (contest,), _ = plan_contests(history, settings, {}, history_jobs=50)
    replay = contest.replay(Searching(RUNTIME), history, contest.rows, contest.refit_schedule("last2"))
    assert sizes == [50 + 20] * 4
    assert replay.scores["mean_accuracy"] == 1


def test_a_fingerprint_is_the_same_in_any_number_of_parts_and_however_scripts_are_held(
    home, site_jobs, monkeypatch
):
    store(home, "s", site_jobs)
    history = data.training_history(home, "s")
    whole = data.fingerprint(History(job_table(history.table).astype({"script": "str"})))
    monkeypatch.setattr(data, "_HASHED_AT_ONCE", 7)
    assert data.fingerprint(history) == whole
    assert data.fingerprint(History(as_it_stood(history.table, history.end[-50]))) != whole
