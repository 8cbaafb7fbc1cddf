"""Every command that a message prescribes works as it is written."""

import re
import shlex

import pytest

from jobcast.pipeline.training.manual import promote_family
from support.command import jobcast_here
from support.sites import QUICK, by_user, ending_now, steady_jobs, store


def prescribed(home, *arguments, ok=True):
    done = jobcast_here(*arguments, home=home, ok=ok)
    commands = re.findall(r"(?:: |`|&& )jobcast ([^`&\n]+)", done.stdout + done.stderr)
    return [shlex.split(command) for command in commands]


def follow(home, commands):
    assert commands
    for command in commands:
        jobcast_here(*command, home=home)


def break_champions(home):
    for manifest in (home.path / "mlflow").rglob("model.json"):
        manifest.write_text("{")


@pytest.mark.parametrize("count", [0, 40])
def test_a_site_that_is_too_new_to_train_has_no_fault_and_is_not_told_to_train(new_home, count):
    jobs = steady_jobs(0, 40, by_user)
    jobs.loc[count:, ["end", "state"]] = float("nan"), "running"
    store(home := new_home(), "s", jobs)
    for command in "doctor", "status", "models list --site s":
        assert prescribed(home, *command.split()) == []
    assert f"needs 50 or more finished jobs with a start and an end, and there are {count}" in (
        jobcast_here("doctor", home=home).stdout
    )


def test_training_is_not_prescribed_while_its_settings_are_wrong(new_home):
    store(home := new_home(QUICK + "options.rf.tress = 1"), "s", steady_jobs(0, 60, by_user))
    assert prescribed(home, "doctor", ok=False) == []


@pytest.mark.parametrize(
    "command",
    [
        "models promote --site s",
        "models promote --site s --version 9",
        "undo 9 --site s",
        "tokens revoke 9 --site s",
    ],
)
def test_what_an_error_prescribes_works_at_a_new_site(new_home, command):
    store(home := new_home(), "s", ending_now(steady_jobs(0, 40, by_user)))
    follow(home, prescribed(home, *command.split(), ok=False))


def test_a_full_disk_is_named(new_home, monkeypatch):
    monkeypatch.setattr("jobcast.pipeline.operations.doctor.MIN_FREE_BYTES", 2**70)
    assert "Make room on that disk." in jobcast_here("doctor", home=new_home(), ok=False).stdout


@pytest.mark.stack
def test_the_cures_for_no_token_no_champion_and_a_broken_champion_work(new_home):
    home = new_home(QUICK.replace("[service]", "[service]\nrequire_tokens = true"))
    store(home, "s", steady_jobs(0, 60, by_user))
    cures = prescribed(home, "doctor", ok=False)
    assert [cure[0] for cure in cures] == ["tokens", "train"]
    follow(home, cures)
    assert prescribed(home, "doctor") == []
    promote_family(home, "s", "runtime", "rf")
    break_champions(home)
    follow(home, prescribed(home, "doctor", ok=False))
    assert prescribed(home, "doctor") == []


def test_a_rollback_is_prescribed_only_if_there_is_a_champion_to_go_back_to(trained):
    older = set((trained.path / "mlflow").rglob("model.json"))
    promote_family(trained, "s", "runtime", "request")
    for manifest in set((trained.path / "mlflow").rglob("model.json")) - older:
        manifest.write_text("{")
    jobcast_here("undo", "--site", "s", home=trained)
    follow(trained, prescribed(trained, "doctor", ok=False))
    assert prescribed(trained, "doctor") == []
    break_champions(trained)
    assert prescribed(trained, "doctor", ok=False) == []
