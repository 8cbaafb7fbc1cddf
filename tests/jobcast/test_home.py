from concurrent.futures import ThreadPoolExecutor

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


@pytest.mark.parametrize(
    "content", [b"", b" \r\n", b"\xef\xbb\xbf\n", b"\0" * 33, b"\xff" * 33, b"a\n", b"fake"]
)
def test_an_empty_damaged_or_cut_password_is_replaced(home, content, caplog):
    (path := home.path / "password").write_bytes(content)
    with ThreadPoolExecutor(4) as pool:
        (password,) = set(pool.map(Home.password, [home] * 4))
    assert len(password) == 32
    assert path.read_text() == f"{password}\n"
    assert path.stat().st_mode & 0o077 == 0
    assert "has a new password" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["fake-own\r\n", "fake-own"])
def test_the_operators_own_password_stays(home, text, encoding):
    (home.path / "password").write_bytes(text.encode(encoding))
    assert home.password() == "fake-own"


def test_a_password_that_cannot_be_read_is_an_error(home):
    (home.path / "password").mkdir()
    with pytest.raises(JobcastError, match="Cannot read or make"):
        home.password()


def test_a_folder_that_was_made_for_it_becomes_private_but_one_in_other_use_is_left(tmp_path):
    (made := tmp_path / "made").mkdir()
    for folder in made, tmp_path:
        folder.chmod(0o755)
    assert [Home(folder).path.stat().st_mode & 0o777 for folder in (made, tmp_path)] == [0o700, 0o755]
