import numpy as np

from jobcast.jobs import job_table
from jobcast.store.audit import DONE, record_change
from jobcast.store.database import open_database
from jobcast.store.polls import changes_to, killed_by_lowered_limits, lacking_scripts
from support.queues import DAY, HOUR, finished, waiting
from support.sites import store


def test_a_poll_gets_only_what_concerns_its_jobs(any_home):
    def timed_out(name, **columns):
        return finished(name, 400 * DAY, name=name, state="timeout", **columns)

    jobs = [
        timed_out("lowered", user="ada", limit_seconds=60),
        timed_out("unlimited", requested_seconds=np.nan, limit_seconds=60),
        timed_out("as asked", limit_seconds=HOUR),
        timed_out("unknown"),
        finished("in time", DAY, name="in time", limit_seconds=60),
        *(waiting(f"7_{n}", array_id="7") for n in range(2)),
        *(waiting("8"), waiting("9", script="true"), waiting("10", interactive=1), waiting("11")),
    ]
    store(any_home, "s", job_table(jobs))
    engine = open_database(any_home)
    assert killed_by_lowered_limits(engine, "s") == {("ada", "lowered"), ("", "unlimited")}
    assert lacking_scripts(engine, "s", ["7_0", "7_1", "8", "9", "10"]) == ["8", "7"]

    for job_id in ("7_[0-9]", "70", "8+0", "7_3", "8"):
        record_change(engine, "s", job_id, "limits", "60", "15", DONE)
    found = changes_to(engine, "s", ["7", "8"], 0)
    assert [entry.job_id for entry in found] == ["7_[0-9]", "8+0", "7_3", "8"]
    assert changes_to(engine, "s", ["7"], found[-1].at + 1) == []
    assert changes_to(engine, "new", ["7"], 0) == []
