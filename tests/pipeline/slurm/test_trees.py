"""The test clusters' own rule: a Slurm that cannot be run is never passed over in CI."""

import os

import pytest

from support.slurm import real_slurm, trees


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)])
def test_a_tree_that_was_not_built_fails_in_ci_and_is_skipped_elsewhere(tmp_path, monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setattr(trees, "TREES", tmp_path)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    (tmp_path / "forky.log").write_text("E: the mirror is down\n")
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as ended, real_slurm("26.05"):
        pass
    assert ended.type is outcome
    assert "the mirror is down" in str(ended.value)
