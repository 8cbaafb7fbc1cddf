import subprocess
import sys
import tomllib

import pytest
import typer
from typer.testing import CliRunner

from jobcast.cli.common import plain, print_table
from jobcast.cli.main import app
from jobcast.client import jobcast_client
from jobcast.pipeline.operations.processes import free_port
from support.command import jobcast, jobcast_here
from support.docs import ROOT
from support.sites import by_user, configured, steady_jobs, store


def test_help_imports_nothing_slow():
    code = "import sys, jobcast.cli.main; print({'pandas', 'numpy', 'pydantic', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def paths(command, path=()):
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from paths(child, (*path, name))


def test_every_command_explains_itself():
    for path, command in paths(typer.main.get_command(app)):
        assert command.help, path
        assert CliRunner().invoke(app, [*path, "--help"]).exit_code == 0


def test_the_shell_completes_commands(monkeypatch):
    for name, value in {
        "_JOBCAST_COMPLETE": "complete_bash",
        "COMP_WORDS": "jobcast pre",
        "COMP_CWORD": "1",
    }.items():
        monkeypatch.setenv(name, value)
    assert jobcast().stdout.split() == ["predict"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train --site elsewhere", "Known sites: s."),
        ("train --site s --model gpt", "There is no model 'gpt'"),
        ("replay --site s --model cnn2d", "reads job scripts"),
        ("replay --site s --model last2 --target cpu", "cpu_seconds"),
        ("replay --site s --model last2 --out no/such/f.csv", "no/such/f.csv: No such file"),
        ("predict missing.sh --site s", "missing.sh: No such file"),
        ("slurm poll --site s", "jobcast site add s --slurm"),
    ],
)
def test_a_mistake_gets_one_line(new_home, arguments, cause):
    store(home := new_home(), "s", steady_jobs(0, 60, by_user))
    (line,) = jobcast_here(*arguments.split(), home=home, ok=False).stderr.splitlines()
    assert cause in line


def test_the_libraries_that_a_new_process_imports_add_nothing_to_that_line(new_home):
    store(home := new_home(), "s", steady_jobs(0, 60, by_user))
    (line,) = jobcast("replay", "--site", "s", "--model", "cnn2d", home=home, ok=False).stderr.splitlines()
    assert "reads job scripts" in line


def test_the_version_is_the_projects():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert jobcast("--version").stdout == f"jobcast {version}\n"


def test_the_doctor_names_faults_and_their_cures(new_home):
    home = configured(
        new_home(), '[sites.a]\ningest.sources = [{ path = "gone/*.log" }]\ntraining.options.rf.tress = 1'
    )
    home.path.chmod(0o755)
    faults = [
        line for line in jobcast_here("doctor", home=home, ok=False).stdout.splitlines() if "FAULT" in line
    ]
    for fault, cure in zip(
        faults, ("chmod 700", "nothing matches gone/*.log", "no option 'tress'"), strict=True
    ):
        assert cure in fault


def test_a_terminal_that_lacks_a_character_gets_a_stand_in(home, monkeypatch):
    store(home, "s", steady_jobs(0, 5, by_user).assign(user="zo\u00eb"))
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "zo?" in jobcast("users", "--site", "s").stdout


def test_users_text_cannot_drive_the_terminal():
    assert plain("a\x1b[2Jb\rc\n") == "a\ufffd[2Jb\ufffdc\n"


def test_a_name_cannot_add_a_row_to_a_table_or_reverse_one(capsys):
    print_table(["name"], [["a\nb\u202ec\u2028d"]])
    assert capsys.readouterr().out.splitlines()[-1].strip() == "a\ufffdb\ufffdc\ufffdd"


def test_the_light_client_alone_says_when_the_service_is_down():
    command = [sys.executable, "-I", "-S", jobcast_client.__file__, "when", "7", "--site=s"]
    done = subprocess.run([*command, f"--url=http://127.0.0.1:{free_port()}"], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    assert "did not answer" in done.stderr
