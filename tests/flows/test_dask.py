"""Training fanned out over a Dask cluster, with a remote MLflow server holding the artifacts."""

from contextlib import ExitStack

import pytest

from jobcast.home import Home
from jobcast.models.registry.versions import CHAMPION, Registry
from jobcast.pipeline.operations.processes import Server, free_port
from jobcast.pipeline.training.train import train_site
from jobcast.serving.champions import Champions
from support.command import jobcast_json
from support.sites import configured, store

pytestmark = pytest.mark.stack

TRAINING = '[defaults.training]\ntargets = ["runtime", "cpu_class"]\nmodels = ["rf", "svm", "precedent"]\n'


def test_two_workers_that_share_no_home_give_the_same_champions(new_home, site_jobs, tmp_path):
    remote, mlflow_port, dask_port = new_home(), free_port(), free_port()
    mlflow_url, dask_address = f"http://127.0.0.1:{mlflow_port}", f"tcp://127.0.0.1:{dask_port}"
    mlflow = [
        "-m",
        "mlflow",
        "server",
        "--workers=1",
        f"--port={mlflow_port}",
        f"--artifacts-destination={tmp_path}/store",
    ]
    mlflow.append(f"--backend-store-uri=sqlite:///{remote.path}/mlflow/mlflow.db")
    local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    servers = [
        Server(
            remote, "mlflow", mlflow, f"{mlflow_url}/health", {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        ),
        Server(remote, "dask", ["-m", "dask", "scheduler", f"--port={dask_port}", *local]),
    ]
    workers = [Home(tmp_path / name) for name in ("one", "two")]
    worker = ["-m", "dask", "worker", dask_address, "--nthreads=1", "--no-nanny", *local]
    servers += [
        Server(home, "worker", worker, None, {"PREFECT_HOME": str(home.folder("prefect"))})
        for home in workers
    ]
    with ExitStack() as stack:
        for server in servers:
            stack.enter_context(server)
        alone, driver = (
            new_home(TRAINING),
            new_home(f'mlflow_url = "{mlflow_url}"\ndask_address = "{dask_address}"\n{TRAINING}'),
        )
        for home in alone, driver:
            store(home, "s", site_jobs)
        expected = train_site(alone, "s").to_json()
        servers[0].wait_until_ready()
        found = jobcast_json("train", "--site", "s", home=driver)
        for ours, theirs in zip(found["decisions"], expected["decisions"], strict=True):
            for family, scores in theirs["scores"].items():
                assert ours["scores"][family] == scores, family
        assert found == expected
        registry = Registry(driver, "s")
        assert registry.load(registry.champion("runtime")).name == expected["decisions"][0]["family"]
        replica = configured(Home(), f'database_url = "{driver.database_url}"\nmlflow_url = "{mlflow_url}"')
        assert Champions(replica).state("s").models["runtime"].stamp == registry.stamps(CHAMPION)["runtime"]
    assert list((tmp_path / "store").rglob("model.json"))
    assert not list(driver.path.rglob("model.json"))
    for home in workers:
        assert "Task run '" in (home.path / "logs" / "worker.log").read_text()
        assert not (home.path / "jobcast.db").exists()
