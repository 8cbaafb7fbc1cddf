"""A real Prometheus on loopback, either with TLS, a password and a backfilled history, or scraping a service."""

import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest

from jobcast.pipeline.operations.processes import free_port

USER, PASSWORD = "jobcast", "s3cret-word"
_BCRYPT = "$2b$04$pz2voAig/r8a7Ar1vzxHeuq7SFT1P8SmJc5B9UrJi2ImRSjogIpVa"


@contextmanager
def prometheus(folder, samples):
    """Yields its address. `samples` are lines of OpenMetrics. Its certificate is `folder/ca.pem`."""
    _require("prometheus", "promtool", "openssl")
    (folder / "samples").write_text("\n".join([*samples, "# EOF\n"]))
    (folder / "empty.yml").write_text("")
    (folder / "web.yml").write_text(
        f"tls_server_config: {{cert_file: ca.pem, key_file: key.pem}}\nbasic_auth_users: {{{USER}: '{_BCRYPT}'}}\n"
    )
    for command in (
        "promtool tsdb create-blocks-from openmetrics --max-block-duration=999h samples data",
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    with _running(folder, "--config.file=empty.yml", "--web.config.file=web.yml") as address:
        yield f"https://{address}"


@contextmanager
def scraping(folder, settings):
    """Yields the address of one that has these settings."""
    _require("prometheus")
    (folder / "prometheus.yml").write_text(json.dumps(settings))
    with _running(folder, "--config.file=prometheus.yml") as address:
        yield f"http://{address}"


def _require(*programs):
    if not all(map(shutil.which, programs)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Prometheus is not installed")


@contextmanager
def _running(folder, *options):
    address = f"127.0.0.1:{free_port()}"
    command = ["prometheus", f"--web.listen-address={address}", "--storage.tsdb.path=data", *options]
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stderr=log) as server:
        try:
            deadline = time.monotonic() + 120
            while "ready to receive web requests" not in (said := (folder / "log").read_text()):
                assert server.poll() is None and time.monotonic() < deadline, said
                time.sleep(0.05)
            yield address
        finally:
            server.kill()
