import pytest

from jobcast.errors import JobcastError
from jobcast.home import Home, checked_site_name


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
