"""jobcast runs Prefect through settings and modules that Prefect may change. These tests fail if it does."""

import inspect
import os
import subprocess
import sys

import pytest

from jobcast.flows.runtime import client_environment, prefect_server
from jobcast.home import Home
from jobcast.pipeline.operations.processes import free_port
from support.release_site import ask_prefect
from support.sites import configured

pytestmark = pytest.mark.stack

FAILING_FLOW = """
from jobcast.flows.runtime import prefect_runtime
from jobcast.home import Home

with prefect_runtime(Home()):
    from prefect import flow, get_run_logger

    @flow
    def failing():
        get_run_logger().warning("last words")
        raise ValueError("on purpose")

    failing(return_state=True)
"""


def test_prefect_knows_every_setting_that_it_is_given(postgres_url):
    from prefect.server.api import server
    from prefect.settings import Settings
    from prefect.settings.legacy import _get_valid_setting_names

    home = configured(Home(), f'database_url = "{postgres_url}"')
    given = {name for name in prefect_server(home, 1, scheduling=False).environment if "PREFECT" in name}
    assert given - _get_valid_setting_names(Settings) == {"PREFECT__SERVER_WEBSERVER_ONLY"}
    assert '"PREFECT__SERVER_WEBSERVER_ONLY"' in inspect.getsource(server)


def test_a_flows_log_reaches_the_private_server_before_it_stops_and_not_the_terminal(home):
    environment = os.environ | {"JOBCAST_HOME": str(home.path)}
    done = subprocess.run(
        [sys.executable, "-c", FAILING_FLOW], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "on purpose" not in done.stdout + done.stderr
    port = free_port()
    with prefect_server(home, port, scheduling=False) as server:
        server.wait_until_ready()
        logs = ask_prefect(client_environment(home, f"http://127.0.0.1:{port}"), "logs/filter")
    messages = "\n".join(each["message"] for each in logs)
    assert "last words" in messages
    assert "on purpose" in messages
