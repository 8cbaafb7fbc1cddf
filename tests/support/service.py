"""The real service in a process of its own, and plain requests to it."""

import json
import urllib.error
import urllib.request
from contextlib import contextmanager

from jobcast.pipeline.operations.processes import free_port
from jobcast.pipeline.operations.service import service_server


@contextmanager
def serving(home):
    port = free_port()
    with service_server(home, port) as server:
        server.wait_until_ready()
        yield f"http://127.0.0.1:{port}"


def call(url, body=None, token=None, headers=None):
    """The status, and the body as JSON or else as text."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    headers = (
        {"Content-Type": "application/json"}
        | ({"Authorization": f"Bearer {token}"} if token else {})
        | (headers or {})
    )
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, data, headers), timeout=120)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        text = response.read().decode()
        return response.status, json.loads(text) if "json" in response.headers.get(
            "content-type", ""
        ) else text


def runtime_answer(url, site, job=None):
    status, body = call(f"{url}/v1/predict", {"site": site, "jobs": [job or {"user": "u1", "cpus": 4}]})
    assert status == 200, body
    return body["predictions"][0]["runtime"]
