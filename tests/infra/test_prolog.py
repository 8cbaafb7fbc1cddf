"""The prolog beside stand-ins for Slurm's commands. tests/pipeline/slurm/test_soft_limits.py has the real ones."""

import subprocess

import pytest

from support.docs import ROOT

LOWERED = "jobcast: soft limit"
RECORD = "jobcast: request=600 soft=15 restarts=0;"


def line(limit="15:00", requeue=1, admin_comment=RECORD):
    return f"echo '7|7|N/A|CONFIGURING|{limit}|{requeue}|ann|lab|cpu|normal|cpu=1|{admin_comment}'"


@pytest.fixture
def prolog(tmp_path):
    def run(squeue, scontrol="exit 1", own=None, extra="", options=()):
        text = (
            (ROOT / "infra/slurm/jobcast-prolog.sh")
            .read_text()
            .replace("FOLDERS=", f"FOLDERS={tmp_path}:", 1)
        )
        programs = {"squeue": squeue, "scontrol": f'echo "$*" >>{tmp_path}/calls; {scontrol}', "prolog": text}
        programs |= {"sleep": f'[ $1 = 1 ] || echo "sleep $1" >>{tmp_path}/calls', "logger": ""} | (
            {"jobcast-prolog.next": own} if own else {}
        )
        for name, does in programs.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{does}\n")
            (tmp_path / name).chmod(0o755)
        (tmp_path / "calls").touch()
        environment = {"SLURM_JOB_ID": "7", "SLURM_JOB_EXTRA": extra}
        done = subprocess.run(
            [tmp_path / "prolog", *options], env=environment, capture_output=True, timeout=60
        )
        return done.returncode, (tmp_path / "calls").read_text()

    return run


@pytest.mark.parametrize("admin_comment", ["(null)", "JS1:Short", f"name=x|{RECORD}", f" {RECORD}"])
def test_a_job_with_no_record_is_not_touched(prolog, admin_comment):
    assert prolog(line(admin_comment=admin_comment)) == (0, "")


@pytest.mark.parametrize("admin_comment", ["checked", "jobcast: checked"])
@pytest.mark.parametrize(("requeue", "status"), [(1, 1), (0, 0)])
def test_a_lowered_job_whose_record_was_overwritten_is_held_back_but_not_cancelled(
    prolog, admin_comment, requeue, status
):
    assert prolog(line(requeue=requeue, admin_comment=admin_comment), extra=LOWERED) == (status, "")


def test_the_sweep_waits_once_for_all_the_jobs_whose_prolog_hangs(prolog):
    _, calls = prolog("; ".join([line()] * 3), "exit 0", options=["--running"])
    assert calls.count("TimeLimit=600") == 3
    assert calls.count("sleep 5") == 1


@pytest.mark.parametrize(("extra", "status"), [("", 0), ("mine", 0), (LOWERED, 1)])
def test_when_squeue_fails_only_a_lowered_job_is_held_back(prolog, extra, status):
    assert prolog("exit 1", extra=extra) == (status, "")


@pytest.mark.parametrize("scontrol", ["exit 1", "exit 0"])
@pytest.mark.parametrize(("requeue", "status"), [(1, 1), (0, 0)])
def test_a_limit_that_stays_short_requeues_the_job_but_never_cancels_it(prolog, scontrol, requeue, status):
    found, calls = prolog(line(requeue=requeue), scontrol)
    assert found == status
    assert set(calls.splitlines()) == {"update JobId=7 TimeLimit=600"}


def test_the_sites_own_prolog_gets_the_same_environment_and_the_last_word(prolog):
    assert prolog("exit 1", own='[ -z "$SLURM_TIME_FORMAT" ] && exit "$SLURM_JOB_ID"') == (7, "")
