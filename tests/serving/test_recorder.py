from jobcast.serving.recorder import Recorder, notes_of
from jobcast.serving.schemas import PredictRequest
from jobcast.store.database import open_database
from jobcast.store.ingests import changing
from jobcast.store.served import load_served


def test_predictions_wait_quietly_while_an_ingest_writes(home):
    engine, recorder = open_database(home), Recorder(home)
    with changing(engine, "s"):
        pass
    recorder.keep("s", [{"job_id": "1", "runtime": {"model": "last2", "estimate": 60}}])
    with changing(engine, "s"):
        recorder.flush()
    assert load_served(engine, "s").empty
    recorder.flush()
    assert load_served(engine, "s")["job_id"].tolist() == ["1"]


def test_a_wait_is_not_kept_before_its_job_is_eligible():
    jobs = [{}, {"dependency": "afterok:1", "eligible": 1}, {"dependency": "afterok:1"}, {"eligible": 4e9}]
    request = PredictRequest(site="s", jobs=[job | {"job_id": "2"} for job in jobs])
    notes = notes_of(request, request.jobs, [{"runtime": {}, "wait": {}}] * len(jobs))
    assert ["wait" in note for note in notes] == [True, True, False, False]
    assert all("runtime" in note for note in notes)
