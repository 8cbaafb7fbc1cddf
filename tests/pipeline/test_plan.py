import json

import pytest

from jobcast.pipeline.training.manual import promote_family
from jobcast.units import iso, parse_moment
from support.command import jobcast_here
from support.sites import FIRST, by_user, ending_now, steady_jobs, store

SETTINGS = """
[defaults.training]
targets = ["runtime", "wait"]
models = ["last2", "last_wait"]
options.queue_state = { steps = 150 }
max_fits = 1
"""


@pytest.fixture
def script(tmp_path):
    (path := tmp_path / "job.sh").write_text("#!/bin/sh\n#SBATCH -n 1 -t 24:00:00\n")
    return path


def long_jobs_wait():
    """Half of the jobs ask for 10 minutes and start at once. The others ask for a day, and wait about 3 hours."""
    jobs = steady_jobs(0, 600, by_user)
    numbers = jobs["job_id"].astype(int)
    is_long = numbers * 2654435761 // 2**16 % 2 == 1
    waits = is_long * (10_000 + numbers % 7 * 200)
    return jobs.assign(
        requested_seconds=is_long.map({True: 86_400.0, False: 600.0}),
        start=jobs["start"] + waits,
        end=jobs["end"] + waits,
    )


@pytest.mark.stack
def test_trained_models_offer_the_limit_that_starts_sooner_and_the_past_has_its_own(new_home, script):
    store(home := new_home(SETTINGS), "s", jobs := ending_now(long_jobs_wait()))
    promote_family(home, "s", "runtime", "last2")
    promote_family(home, "s", "wait", "queue_state")
    arguments = "plan", script, "--site", "s", "--user", "u3"
    printed = jobcast_here(*arguments, home=home).stdout
    assert (
        "With 10 min instead of 24 h it should start 3 h sooner; 1 in 20 such jobs need longer.\n" in printed
    )
    assert "#SBATCH --time=0:10:00" in printed
    moment = jobs["submit"][400] + 1
    past = json.loads(jobcast_here(*arguments, "--at", iso(moment), "--json", home=home).stdout)
    assert past["model"] != "queue_state"
    assert moment == parse_moment(past["moment"]) <= parse_moment(past["start"]["p10"])


@pytest.mark.parametrize(
    ("at", "cause"), [("soon", "is not a time"), (iso(FIRST - 60), "outside the log of s")]
)
def test_a_wrong_time_is_refused(home, script, at, cause):
    store(home, "s", steady_jobs(0, 5, by_user))
    assert cause in jobcast_here("plan", script, "--site", "s", "--at", at, home=home, ok=False).stderr
