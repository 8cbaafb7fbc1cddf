"""A real Prometheus on loopback, with TLS, a password and a backfilled history."""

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
    if not all(map(shutil.which, ["prometheus", "promtool", "openssl"])):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Prometheus is not installed")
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
    address = f"127.0.0.1:{free_port()}"
    options = "--config.file=empty.yml --web.config.file=web.yml --storage.tsdb.path=data --log.level=info"
    command = ["prometheus", f"--web.listen-address={address}", *options.split()]
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stderr=log) as server:
        try:
            deadline = time.monotonic() + 120
            while "ready to receive web requests" not in (said := (folder / "log").read_text()):
                assert server.poll() is None and time.monotonic() < deadline, said
                time.sleep(0.05)
            yield f"https://{address}"
        finally:
            server.kill()
