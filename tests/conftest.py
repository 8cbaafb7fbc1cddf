import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from jobcast.home import Home
from support.once import made_once
from support.postgres import any_home, postgres_cluster, postgres_url  # noqa: F401
from support.sites import QUICK, by_user, steady_jobs, store

SHARED = Path(__file__).resolve().parents[2] / "shared"
SLOWEST = [
    "pipeline/slurm/test_slurm_26_05.py",
    "pipeline/slurm/test_slurm_24_11.py",
    "test_upgrade.py",
    "flows/test_up.py",
    "flows/test_run.py",
    "test_docs.py",
    "pipeline/slurm/test_slurm_22_05.py",
    "serving/test_faults.py",
    "pipeline/test_faults.py",
    "models/test_contract.py",
    "pipeline/slurm/test_slurm_26_05.py",
    "pipeline/slurm/test_slurm_24_11.py",
]

# A developer's own database, service or token must never be reached by a test.
for _name in [name for name in os.environ if name.startswith("JOBCAST_")]:
    del os.environ[_name]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Slow modules go first, so that no worker is left alone with one at the end."""

    def place(item):
        module = item.nodeid.partition("::")[0].removeprefix("tests/")
        return SLOWEST.index(module) if module in SLOWEST else len(SLOWEST)

    items.sort(key=place)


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

    folder = made_once(tmp_path_factory, "empty-mlflow", lambda folder: connect(Home(folder)))
    return folder / "mlflow" / "mlflow.db"


@pytest.fixture(scope="session")
def new_home(tmp_path_factory, _empty_mlflow):
    """Makes a home with these settings. MLflow's empty database is copied, since creating one takes 10 s."""

    def make(settings=QUICK):
        path = tmp_path_factory.mktemp("home")
        (path / "jobcast.toml").write_text(settings)
        shutil.copy(_empty_mlflow, Home(path).folder("mlflow"))
        return Home(path)

    return make


@pytest.fixture
def trained(tmp_path_factory, new_home):
    """The test's own copy of a home with `QUICK` settings. Site s has `steady_jobs(0, 400, by_user)`, and last2 as
    version 1 and champion. It is restored from a backup, since MLflow keeps absolute paths that a copy would share.
    """
    from jobcast.pipeline.operations.backup import back_up, restore
    from jobcast.pipeline.training.train import train_site

    def train(folder):
        store(home := new_home(), "s", steady_jobs(0, 400, by_user))
        assert train_site(home, "s").decisions[0].family == "last2"
        back_up(home, folder / "home.tar.gz")

    path = tmp_path_factory.mktemp("trained")
    restore(Home(path), made_once(tmp_path_factory, "trained-home", train) / "home.tar.gz")
    return Home(path)


@pytest.fixture(scope="session")
def live_site(new_home):
    """See `support.live_site`. Tests share it, so they may add jobs and tokens, and change nothing else."""
    from support import live_site

    live_site.build(home := new_home(live_site.SETTINGS))
    with live_site.served(home) as site:
        yield site
