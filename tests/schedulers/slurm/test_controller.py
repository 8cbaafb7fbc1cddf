"""Failures that a healthy Slurm cannot be made to show on demand."""

import pytest

from jobcast.errors import InputError
from support.slurm.commands import slurm_whose


@pytest.mark.parametrize(
    ("does", "cause"),
    [
        ("exec sleep 60", "did not finish within 2 s"),
        ("echo 'slurm_load_jobs error: Socket timed out on send/recv operation' >&2; exit 1", "timed out"),
        ("echo 'Access/permission denied' >&2; exit 1", "denied"),
        ("""echo '{"jobs": ['""", "not a list of jobs"),
    ],
)
def test_a_failed_squeue_is_an_error_and_is_not_tried_again_without_json(tmp_path, does, cause):
    with pytest.raises(InputError, match=cause):
        slurm_whose(tmp_path, "squeue", does, timeout_seconds=2).dump_queue()
    assert (tmp_path / "calls").read_text() == "called\n"


def test_a_controller_that_does_not_answer_has_not_refused_a_script(tmp_path):
    refusing = slurm_whose(tmp_path, "scontrol", "echo 'Access/permission denied' >&2; exit 1")
    assert refusing.queued_script("7") is None
    down = slurm_whose(tmp_path, "scontrol", "echo 'Unable to contact slurm controller' >&2; exit 1")
    with pytest.raises(InputError, match="Unable to contact"):
        down.queued_script("7")


def test_with_no_slurmdbd_nobody_is_told_to_run_sacctmgr(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGNAME", "nobody")
    lacks = " ".join(slurm_whose(tmp_path, "scontrol", "echo 'AccountingStorageType = (null)'").lacks())
    assert "run jobcast as Slurm's own user" in lacks
    assert "sacctmgr" not in lacks
