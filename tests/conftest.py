import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from jobcast.home import Home
from support.postgres import any_home, postgres_cluster, postgres_url  # noqa: F401
from support.sites import QUICK

SHARED = Path(__file__).resolve().parents[2] / "shared"

# A developer's own database, service or token must never be reached by a test.
for _name in [name for name in os.environ if name.startswith("JOBCAST_")]:
    del os.environ[_name]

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


@pytest.fixture(scope="session")
def site_jobs():
    """A small generated site. Tests must not change it."""
    from jobcast.pipeline.demo.generate import generate_site

    return generate_site(seed=1, jobs=600)


@pytest.fixture(scope="session")
def _empty_mlflow(tmp_path_factory):
    from jobcast.models.registry.tracking import connect

    home = Home(tmp_path_factory.mktemp("mlflow"))
    connect(home)
    return home.path / "mlflow" / "mlflow.db"


@pytest.fixture(scope="session")
def new_home(tmp_path_factory, _empty_mlflow):
    """Makes a home with these settings. MLflow's empty database is copied, since creating one takes 10 s."""

    def make(settings=QUICK):
        path = tmp_path_factory.mktemp("home")
        (path / "jobcast.toml").write_text(settings)
        shutil.copy(_empty_mlflow, Home(path).folder("mlflow"))
        return Home(path)

    return make
