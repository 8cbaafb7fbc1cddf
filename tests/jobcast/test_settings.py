import os
import subprocess
import sys

import pytest

from jobcast.errors import JobcastError
from jobcast.files import replacing
from jobcast.home import Home, checked_site_name
from support.sites import configured


def test_a_site_inherits_the_defaults_key_by_key(home):
    text = "[defaults.training]\nseed = 4\nmax_fits = 2\n[sites.a.training]\nmax_fits = 9\n"
    settings = configured(home, text).settings
    assert (settings.site("a").training.seed, settings.site("a").training.max_fits) == (4, 9)
    assert settings.site("other").training.max_fits == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_saved_on_windows(home, encoding):
    (home.path / "jobcast.toml").write_bytes("[service]\r\nport = 81\r\n".encode(encoding))
    assert Home().settings.service.port == 81


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[service]\nprot = 1", "service.prot: there is no such setting"),
        ("[sites.a]\ntimezone = 'Mars'", "'Mars' is not a time zone"),
        ("[sites.'../a']", "cannot name a site"),
        ("\n[service", "line 2|end of document"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(home, text, cause):
    with pytest.raises(JobcastError, match=rf"jobcast\.toml: .*({cause})"):
        configured(home, text)


@pytest.mark.parametrize("name", ["", "../x", "a b", "a'b", "a.b", "a\n", "x" * 65])
def test_site_names_are_plain(name):
    with pytest.raises(JobcastError, match="cannot name a site"):
        checked_site_name(name)


def test_the_home_and_its_password_are_private(home):
    assert home.password() == Home().password()
    assert [path.stat().st_mode & 0o077 for path in (home.path, home.path / "password")] == [0, 0]


def test_a_folder_that_was_made_for_it_becomes_private_but_one_in_other_use_is_left(tmp_path):
    (made := tmp_path / "made").mkdir()
    for folder in made, tmp_path:
        folder.chmod(0o755)
    assert [Home(folder).path.stat().st_mode & 0o777 for folder in (made, tmp_path)] == [0o700, 0o755]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(path) as draft:
        draft.write_text(str(1 / 0))
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("file", "old")]


def test_telemetry_is_off_before_any_library_is_imported():
    code = "import jobcast, os; print(os.environ['BENTOML_DO_NOT_TRACK'])"
    environment = os.environ | {"BENTOML_DO_NOT_TRACK": "false"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "true\n"
