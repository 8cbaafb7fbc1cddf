from jobcast.serving.recorder import Recorder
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
