"""`jobcast train` through the real Prefect, when one target fails."""

import json
import sqlite3
from contextlib import closing

import pytest

from support.command import jobcast
from support.sites import by_user, steady_jobs, store

pytestmark = pytest.mark.stack

# Only class targets have an SVM.
BROKEN_SVM = """
[defaults.training]
targets = ["cpu_class", "runtime"]
models = ["svm"]
options.svm.kernel = "linear"
"""


def test_the_other_target_is_trained_and_the_command_the_run_and_its_artifact_are_red(new_home):
    store(home := new_home(BROKEN_SVM), "s", steady_jobs(0, 100, by_user).assign(cpu_seconds=50.0))
    done = jobcast("train", "--site", "s", "--json", home=home, ok=False)
    result = json.loads(done.stdout)
    assert [each["target"] for each in result["decisions"]] == ["runtime"]
    assert list(result["failed"]) == ["cpu_class"]
    assert "jobcast train --site s --target cpu_class" in done.stderr
    with closing(sqlite3.connect(home.path / "prefect" / "prefect.db")) as prefect:
        assert prefect.execute("SELECT state_type FROM flow_run").fetchall() == [("FAILED",)]
        (summary,) = prefect.execute("SELECT data FROM artifact WHERE key = 'training-s'").fetchone()
    assert "cpu_class: There is no kernel" in summary
    assert "runtime: last2 v1 is promoted" in summary
