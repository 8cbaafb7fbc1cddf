import pytest

from jobcast.pipeline.slurm.soft.proof import cautions, obstacle, setup_digest

CONFIG = {"SLURM_VERSION": "24.11.5", "SchedulerType": "sched/backfill", "PrologSlurmctld[0]": "/no/prolog"}


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({"SLURM_VERSION": "22.05.8"}, "need Slurm 23.11"),
        ({"SchedulerType": "sched/builtin"}, "sched/backfill"),
        ({"PrologSlurmctld[0]": "(null)"}, "has no PrologSlurmctld"),
        ({"PrologSlurmctld[1]": "/own"}, "several PrologSlurmctld"),
    ],
)
def test_a_setup_that_cannot_work_is_named_and_is_not_the_proved_one(more, said):
    assert obstacle(CONFIG) is None
    assert said in obstacle(CONFIG | more)
    assert setup_digest(CONFIG | more) != setup_digest(CONFIG)


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({"PrologEpilogTimeout": "65534"}, "Set PrologEpilogTimeout below 420"),
        ({"PrologTimeout": "420"}, "Set PrologTimeout below 420"),
        ({"JobRequeue": "0"}, "--requeue"),
    ],
)
def test_doctor_says_what_a_trial_cannot_show(more, said):
    safe = CONFIG | {"PrologEpilogTimeout": "300", "JobRequeue": "1"}
    assert cautions(safe, 300).endswith("see docs/soft-limits.md.")
    assert said in cautions(safe | more, 300)


def test_a_restart_keeps_the_proof():
    assert setup_digest(CONFIG | {"BOOT_TIME": "5", "NEXT_JOB_ID": "9"}) == setup_digest(CONFIG)
