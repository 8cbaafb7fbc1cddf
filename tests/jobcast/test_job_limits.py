import json

from hypothesis import given
from hypothesis import strategies as st

from jobcast.job_limits import MAX_TEXT, SENT_SCRIPT, within_limits
from jobcast.jobs import SUBMISSION_COLUMNS, TEXT_COLUMNS
from jobcast.serving.schemas import Job

TEXTS = st.builds(str.__mul__, st.text(st.characters(), max_size=2), st.sampled_from([1, 40_000]))
COLUMNS = {
    name: st.none() | (TEXTS | st.just(float("nan")) if name in TEXT_COLUMNS else st.floats())
    for name in (*SUBMISSION_COLUMNS, "elapsed_seconds")
}


@given(st.fixed_dictionaries({}, optional=COLUMNS))
def test_the_service_accepts_any_stored_job_that_was_cut(job):
    sent = json.dumps(within_limits(job, max_bytes=100_000), allow_nan=False)
    assert len(sent) <= 100_000
    Job.model_validate_json(sent)


def test_a_long_script_keeps_its_two_ends_and_other_text_its_beginning():
    script = "#SBATCH -t 5\n" + "x" * 4_400_000 + "\nsrun solve\n"
    job = within_limits({"script": script, "dependency": "afterok" + ":1" * 100_000, "name": "a", "cpus": 2})
    assert len(job["script"]) == SENT_SCRIPT
    assert job["script"].startswith("#SBATCH -t 5\n")
    assert job["script"].endswith("\nsrun solve\n")
    assert job["dependency"] == ("afterok" + ":1" * 100_000)[:MAX_TEXT]
    assert job["name"] == "a"
    assert job["cpus"] == 2
