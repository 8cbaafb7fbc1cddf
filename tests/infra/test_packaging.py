"""The wheel and the Bento, checked as far as can be without a container engine."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest

from jobcast.ingest.writing import write_jobs
from jobcast.pipeline.operations.processes import Server, free_port
from support.docs import ROOT
from support.service import runtime_answer
from support.sites import QUICK, by_user, steady_jobs, store

pytestmark = pytest.mark.stack

FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("wheel")
    for folder in FOLDERS.values():
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=source, check=True)
    return next(source.glob("dist/*.whl"))


def test_the_wheel_holds_every_file_under_one_name(wheel):
    expected = {
        f"{package.replace('.', '/')}/{path.relative_to(ROOT / folder)}"
        for package, folder in FOLDERS.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


def lend_compiled_code(site_packages):
    """Saves compiling again. Numba takes a cached function only if the installed source has the same hash."""
    for package, folder in FOLDERS.items():
        for path in (ROOT / folder).rglob("__pycache__/*.nb[ic]"):
            copy = site_packages / package.replace(".", "/") / path.relative_to(ROOT / folder)
            if copy.parent.is_dir():
                shutil.copy(path, copy)


def test_the_main_job_works_from_the_wheel_outside_the_checkout(wheel, tmp_path):
    """The new environment borrows this one's libraries as plain folders, which leaves the editable jobcast out."""
    venv.create(environment := tmp_path / "venv")
    python = environment / "bin" / "python"
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel], check=True
    )
    (next(environment.glob("lib/*/site-packages")) / "libraries.pth").write_text(
        sysconfig.get_path("purelib")
    )
    found = subprocess.check_output(
        [python, "-c", "import jobcast.models as m; print(m.__file__)"], cwd=tmp_path, text=True
    )
    assert found.startswith(str(environment))
    lend_compiled_code(next(environment.glob("lib/*/site-packages")))
    write_jobs(steady_jobs(0, 300, by_user), tmp_path / "jobs.csv")
    # A folder named like one of jobcast's, or like a library, must not be imported in its place.
    for name in "models", "uvicorn":
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported from the working folder')")
    run = [environment / "bin" / "jobcast", "run", "jobs.csv", "--site", "s"]
    done = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for expected in "300 stored", "last2 v1", "no IO data", "reads job scripts", "Open s-report.html":
        assert expected in done.stdout
    assert "Is it worth deploying here?" in (tmp_path / "s-report.html").read_text()


def test_the_bento_builds_and_serves(wheel, new_home, tmp_path):
    home, port = new_home(QUICK), free_port()
    store(home, "s", steady_jobs(0, 20, by_user))
    environment = {"JOBCAST_HOME": str(home.path), "BENTOML_HOME": str(tmp_path / "bentoml")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", ROOT / "infra/bento/build.sh", wheel], env=os.environ | environment, check=True)
    assert list((tmp_path / "bentoml").rglob(wheel.name))
    serve = ["-m", "bentoml", "serve", "jobcast:latest", "--host=127.0.0.1", f"--port={port}"]
    with Server(home, "bento", serve, f"http://127.0.0.1:{port}/readyz", environment) as server:
        server.wait_until_ready()
        assert runtime_answer(f"http://127.0.0.1:{port}", "s")["estimate"] == 200
