import pytest

from jobcast.errors import JobcastError
from jobcast.home import Home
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
