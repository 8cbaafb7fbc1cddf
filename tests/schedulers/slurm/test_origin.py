from dataclasses import replace

import pytest

from jobcast.schedulers.slurm.origin import Origin
from jobcast.schedulers.slurm.queue import QueuedJob

JOB = QueuedJob("7", "7", "PENDING", "cpu", "ann")
HOUR = "#!/bin/sh\n#SBATCH -J x --time=1:00:00 # enough\n##SBATCH -t 600\nblast -t 600\n"
BARE = "#!/bin/sh\n"


@pytest.mark.parametrize(
    ("line", "script", "minutes", "expected"),
    [
        ("sbatch job.sh", HOUR, 60, True),
        ("sbatch job.sh", HOUR, 600, False),
        ("sbatch -t30 job.sh", HOUR, 30, True),
        ("sbatch --time 30 job.sh", HOUR, 60, False),
        ("sbatch --time-min=30 job.sh", HOUR, 30, False),
        ("sbatch -t 0:90 job.sh", None, 2, True),
        ("sbatch -t 60 job.sh -threads 4", BARE, None, False),
        ("sbatch -t UNLIMITED job.sh", BARE, None, True),
        ("sbatch job.sh", f"{BARE}#SBATCH -t 60\n#SBATCH hetjob\n#SBATCH -t 600\n", 60, True),
        ("sbatch job.sh", f"{BARE}#SBATCH -t 60 # not -t 600\n", 600, False),
        ("sbatch job.sh", f"{BARE}#SBATCH -t 600\n\n#SBATCH -J 'a#' -t 60", 600, False),
        ("sbatch job.sh", f"{BARE}#SBATCH -t 600\n\n#SBATCH -J 'a#' -t 60", 60, True),
        ("sbatch job.sh", f"{HOUR}cat >next.sh <<END\n#SBATCH -t 600\nEND\n", 600, False),
        ("sbatch job.sh", f"{HOUR}cat >next.sh <<END\n#SBATCH -t 600\nEND\n", 60, True),
        ("sbatch job.sh", BARE, 1440, True),
        ("sbatch job.sh", BARE, 600, False),
        # The partition's default is also what an operator would raise a limit to.
        ("sbatch job.sh", None, 1440, None),
        (None, BARE, 1440, None),
        (None, HOUR, 60, True),
        (None, HOUR, 600, False),
    ],
)
def test_a_limit_is_traced_to_the_command_line_the_script_or_the_partition(line, script, minutes, expected):
    job = replace(JOB, limit_seconds=minutes and 60 * minutes)
    assert Origin(line, script, [86_400]).agrees(job, "limits") is expected


@pytest.mark.parametrize(
    ("line", "directive", "action", "value", "expected"),
    [
        ("--comment=a b", "", "comment", "a b", True),
        ("", '--comment="a (b)"', "comment", "a (b)", True),
        ("", "--comment=mine", "comment", "mine [jobcast: runs 5 s]", True),
        ("", "--comment=mine", "comment", "", False),
        ("", "", "comment", "the operator's", False),
        ("-L matlab", "-L iobw:2", "licences", "matlab", True),
        ("", "--licenses=matlab,iobw:20", "licences", "matlab", False),
        ("", "--licenses=iobw:20", "licences", "iobw:2", False),
        ("", "", "licences", "", True),
    ],
)
def test_comments_and_licences_are_traced_too(line, directive, action, value, expected):
    origin = Origin(f"sbatch {line} job.sh", f"{BARE}#SBATCH {directive}\n")
    assert origin.agrees(replace(JOB, **{action: value}), action) is expected


def test_a_signal_before_the_limit_is_found_on_the_command_line_and_in_the_script():
    assert Origin("sbatch --signal=USR1@3600 job.sh", HOUR).asks_for_signal()
    assert Origin(None, f"{BARE}#SBATCH --signal B:TERM@600\n").asks_for_signal()
    assert not Origin("sbatch job.sh", f"{HOUR}scancel --signal=USR1 7\n").asks_for_signal()


def test_a_submission_that_repeats_an_option_without_end_is_read_in_little_memory():
    script = BARE + "#SBATCH -t 5\n" * 50_000 + "#SBATCH -t 60\n"
    assert Origin("sbatch job.sh", script).agrees(replace(JOB, limit_seconds=3600), "limits")
    assert Origin("sbatch" + " -t 5" * 100_000, BARE).agrees(replace(JOB, limit_seconds=300), "limits")
