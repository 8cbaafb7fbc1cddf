from pathlib import Path

import pytest
from hypothesis import settings

from jobcast.home import Home

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real traces and samples, which a user's clone does not have."""
    if not (SHARED / "traces").is_dir():
        pytest.skip("the real traces and samples in ../shared are absent")
    return SHARED


@pytest.fixture(autouse=True)
def _never_the_real_home(tmp_path, monkeypatch):
    monkeypatch.setenv("JOBCAST_HOME", str(tmp_path / "home"))


@pytest.fixture
def home():
    return Home()
