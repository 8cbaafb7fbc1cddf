"""A script that an earlier release runs: it fills JOBCAST_HOME, and records what that release then answers.

Its argument is a folder that holds `plan.json`, and that gets `record.json`. It uses commands and routes
where it can, since those are the same in every release.
"""

import asyncio
import json
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from typer.testing import CliRunner

from jobcast.cli.main import app
from jobcast.flows.runtime import prefect_runtime
from jobcast.home import Home
from jobcast.models.families import FAMILIES


def jobcast(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def ask(url, token=None, body=None):
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Authorization": f"Bearer {token}"})
    with urllib.request.urlopen(request, timeout=600) as response:
        return response.read()


@contextmanager
def service():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([sys.executable, "-P", "-m", "jobcast.cli", "serve", f"--port={port}"]) as process:
        try:
            while not is_ready(url):
                assert process.poll() is None, "the service did not start"
                time.sleep(0.2)
            yield url
        finally:
            process.terminate()


def is_ready(url):
    try:
        ask(f"{url}/readyz")
    except OSError:
        return False
    return True


def pyfunc_predictions(site, targets, jobs):
    import mlflow  # After jobcast, which switches its telemetry off.

    models = {target: mlflow.pyfunc.load_model(f"models:/{site}.{target}@champion") for target in targets}
    return {target: model.predict(jobs).to_dict("list") for target, model in models.items()}


def deploy(home):
    """What `jobcast up` does first. It leaves a run of each deployment waiting."""
    from jobcast.flows.schedule import Scheduler

    asyncio.run(Scheduler(home)._deploy())


def main(folder):
    plan, home = json.loads((folder / "plan.json").read_text()), Home()
    site = f"--site={plan['site']}"
    record = {
        "families": list(FAMILIES),
        "settings": home.settings.model_dump(mode="json", exclude_unset=True),
    }
    jobcast("ingest", folder / "earlier.csv", site)
    record["jobs_before_last_ingest"] = jobcast("jobs", site)
    jobcast("ingest", folder / "later.csv", site)
    jobcast("ingest", f"--site={plan['site_with_sources']}")
    for target, family in plan["champions"].items():
        jobcast("models", "promote", site, "--target", target, "--model", family)
    record["token"] = token = jobcast("tokens", "create", site, "--scope=read")["token"]
    record["reports"] = {command: jobcast(*command.split(), site) for command in plan["reports"]}
    record["pyfunc"] = pyfunc_predictions(
        plan["site"], plan["champions"], pd.read_parquet(folder / "asked.parquet")
    )
    with service() as url:
        record["served"] = json.loads(ask(f"{url}/v1/predict", token, plan["request"]))
        jobcast("forecast", site)
        record["forecast"] = json.loads(ask(f"{url}/v1/forecast?site={plan['site']}", token))
    with prefect_runtime(home):
        deploy(home)
    shutil.copytree(home.path / "cache", folder / "cache")
    jobcast("backup", folder / "backup.tar.gz")
    record["files"] = [each.__file__ for name, each in sys.modules.items() if name.split(".")[0] == "jobcast"]
    (folder / "record.json").write_text(json.dumps(record))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
