import pytest

from jobcast.forecasting.reasons import passed_on
from jobcast.serving.access import Viewer
from jobcast.serving.visible import visible_forecast
from support.queues import HOUR, NOW, burst_at, example_forecast, sweep_burst

ADA, SHARED = Viewer("test", "ada", False), Viewer("test", None, False)
PLAIN_NOTE = "There is too little IO data to forecast IO."


def forecast():
    bursts = [burst_at(NOW + HOUR), sweep_burst(NOW + 3 * HOUR, user="bob")]
    notes = [PLAIN_NOTE, "Job 80: the name was cut.", "The webhook of bob failed."]
    whole = example_forecast(bursts=bursts, notes=notes, stale=True, stale_reason="Cannot read /home/bob/x")
    whole.jobs[0].reason = passed_on("ReqNodeNotAvail, Reserved for bob")
    whole.jobs[1].reason = passed_on("Job held by bob")
    return whole


def test_a_user_keeps_their_own_jobs_and_causes_and_nothing_of_anothers():
    whole = forecast()
    seen = visible_forecast(whole, ADA)
    assert "bob" not in seen.model_dump_json()
    assert [(job.job_id, job.name) for job in seen.jobs] == [("7", whole.jobs[0].name)]
    assert "(ReqNodeNotAvail)" in seen.jobs[0].reason
    assert seen.io.bursts[0] == whole.io.bursts[0]
    assert seen.io.bursts[1].other_users_share > 0.89
    assert seen.notes == [PLAIN_NOTE]
    assert seen.stale and seen.stale_reason
    assert whole == forecast(), "the forecast is shared between viewers"


def test_the_shared_token_keeps_every_jobs_times_and_no_name():
    whole = forecast()
    seen = visible_forecast(whole, SHARED)
    assert [(job.job_id, job.start) for job in seen.jobs] == [(job.job_id, job.start) for job in whole.jobs]
    assert seen.jobs[3].reason.endswith("(JobHeldUser).")
    for text in "ada", "bob", "solve", "scan", "script":
        assert text in whole.model_dump_json()
        assert text not in seen.model_dump_json()


def test_a_job_with_no_user_is_nobodys():
    whole = forecast()
    whole.jobs[0].user = whole.io.bursts[0].causes[0].user = None
    seen = visible_forecast(whole, SHARED)
    assert seen.jobs[0].name is None
    assert seen.io.bursts[0].causes == []
    assert visible_forecast(whole, ADA).jobs == []


@pytest.mark.parametrize("noun", ["CPU", "GPU", "node"])
def test_everyone_is_told_that_the_clusters_size_is_a_guess(noun):
    whole = example_forecast(notes=[f"The {noun} count is the highest use seen in the log."])
    assert visible_forecast(whole, ADA).notes == whole.notes


def test_a_reader_gets_it_whole():
    assert visible_forecast(forecast(), Viewer("test")) == forecast()
