"""The scheduled check through the real Prefect and its own retries, when one target fails."""

import json
import os
import subprocess
import sys

import pytest

from jobcast.pipeline.operations.health import check_health
from support.sites import by_user, steady_jobs, store

pytestmark = pytest.mark.stack

# The runtime fails in all three attempts of the first check, and in the first attempt of the second.
CHECKS = """
import json, sys
from jobcast.flows.runtime import prefect_runtime
from jobcast.home import Home
from jobcast.pipeline.training.judging import Judge

judged, decide = [], Judge.decide

def failing(judge, contest, entries):
    judged.append(contest.target)
    if contest.target == "runtime" and judged.count("runtime") <= 4:
        raise MemoryError
    return decide(judge, contest, entries)

Judge.decide = failing
with prefect_runtime(Home()):
    from jobcast.flows.schedule import scheduled_check

    check = scheduled_check.with_options(retry_delay_seconds=0.01)
    states = [check(sys.argv[1], "s", return_state=True).name for _ in range(2)]
print(json.dumps({"states": states, "judged": judged}))
"""


def test_each_retry_trains_the_failed_target_alone_and_the_check_is_red_until_it_works(new_home):
    home = new_home('[defaults.training]\ntargets = ["runtime", "cpu"]\nmodels = ["last2"]\n')
    store(home, "s", steady_jobs(0, 100, by_user).assign(cpu_seconds=50.0))
    environment = os.environ | {"JOBCAST_HOME": str(home.path)}
    found = json.loads(subprocess.check_output([sys.executable, "-c", CHECKS, home.path], env=environment))
    assert found == {"states": ["Failed", "Completed"], "judged": ["runtime", "cpu", *["runtime"] * 4]}
    health = check_health(home, "s")
    assert health.champions == {"cpu": "last2 v1", "runtime": "last2 v1"}
    assert health.retrain is None
