import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobcast.schedulers.slurm.queue import QueuedJob, TextFormat, seconds_of


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("5:00", 300),
        ("1:00:00", 3600),
        ("2-00:00:01", 172_801),
        ("UNLIMITED", None),
        ("NOT_SET", None),
        ("", None),
    ],
)
def test_limits(text, seconds):
    assert seconds_of(text) == seconds


@pytest.mark.parametrize(
    ("listed", "taken"),
    [("7", "7"), ("7+1", "7+1"), ("9_[0-99%4]", "9_[0-99]"), ("9_[1,4-10:3,20-22%2]", "9_[1,4,7,10,20-22]")],
)
def test_ids_as_scontrol_takes_them(listed, taken):
    assert QueuedJob(listed, "9", "PENDING", "cpu", "ann").id_for_scontrol == taken


def printed(form, **values):
    """What squeue prints for one record."""
    fields = (field.split(":0") for field in form.options[-1].removeprefix("--Format=").split(","))
    return "".join(values.get(name, "N/A") + separator for name, separator in fields) + "\n"


@given(st.text().filter(lambda text: text != "(null)"))
def test_no_comment_can_pass_for_another_record(text):
    form, comment = TextFormat(), text + printed(TextFormat(), JobID="8", State="RUNNING")
    listing = "".join(printed(form, JobID=job_id, State="PENDING", Comment=comment) for job_id in "67")
    jobs = [QueuedJob.of(record) for record in form.records(listing)]
    assert [(job.id, job.state, job.comment) for job in jobs] == [
        (job_id, "PENDING", comment) for job_id in "67"
    ]


def test_the_lines_of_an_arrays_tasks_become_its_records():
    form = TextFormat()
    lines = [("7", 0, "1:00:00"), ("8", 3, "10:00:00"), *(("7", task, "1:00:00") for task in (1, 2, 4, 6, 7))]
    listing = "".join(
        printed(form, JobID=number, ArrayJobID="7", ArrayTaskID=str(task), TimeLimit=limit)
        for number, task, limit in lines
    )
    jobs = map(QueuedJob.of, form.records(listing))
    assert [(job.id, job.limit_seconds) for job in jobs] == [("7_[0-2,4,6-7]", 3600), ("7_3", 36_000)]
