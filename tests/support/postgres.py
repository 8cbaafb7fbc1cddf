"""A private PostgreSQL cluster, reached through a socket in a temporary folder and nothing else."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from jobcast.home import Home
from jobcast.store.database import close_databases

_numbers = itertools.count()


def _programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if found[-1] is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    return Path(found[-1]).resolve().parent


@pytest.fixture(scope="session")
def postgres_cluster():
    """The folder of the cluster's socket. PostgreSQL refuses to run as root, so root runs it as nobody."""
    programs = _programs()
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="jobcast-pg-", dir="/tmp") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=jobcast", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        options = f"-k {folder} -c listen_addresses= -c fsync=off"
        run("pg_ctl", "--wait", "--log", f"{folder}/log", "-o", options, "start")
        try:
            yield folder
        finally:
            run("pg_ctl", "--wait", "--mode=immediate", "stop")


@pytest.fixture
def postgres_url(postgres_cluster):
    name = f"test{next(_numbers)}"

    def execute(statement):
        """On a new connection, since a test may restart the cluster."""
        with psycopg.connect(
            host=postgres_cluster, user="jobcast", dbname="postgres", autocommit=True
        ) as server:
            server.execute(statement)

    execute(f"CREATE DATABASE {name}")
    yield f"postgresql+psycopg://jobcast@/{name}?host={postgres_cluster}"
    close_databases()
    execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgresql"])
def any_home(request):
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres_url")
        (Home().path / "jobcast.toml").write_text(f'database_url = "{url}"\n')
    return Home()
