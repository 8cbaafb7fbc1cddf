"""The code of earlier releases, taken from the clone's history and run in a process of its own."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest

# A release is a commit or a tag. Each one that users may have run stays in this list.
RELEASES = [
    "b89bf1f",
]

ROOT = Path(__file__).resolve().parents[2]

# An editable install would supply today's version of any module that the release lacks.
_WITHOUT_EDITABLE_INSTALL = """
import sys

sys.meta_path[:] = [each for each in sys.meta_path if not each.__module__.startswith("__editable__")]
"""


def unpack(release, folder):
    """Lays the release out in `folder` as one `jobcast` package, as its wheel would be."""
    command = ["git", "-C", ROOT, "archive", release]
    done = subprocess.run(command, capture_output=True) if shutil.which("git") else None
    if done is None or done.returncode:
        reason = f"the release {release} is not in this folder's git history; try `git fetch --unshallow`"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder / "source", filter="data")
    project = tomllib.loads((folder / "source" / "pyproject.toml").read_text())
    for package, path in sorted(project["tool"]["setuptools"]["package-dir"].items()):
        (folder / "source" / path).rename(folder.joinpath(*package.split(".")))
    shutil.rmtree(folder / "source")
    (folder / "sitecustomize.py").write_text(_WITHOUT_EDITABLE_INSTALL)
    return folder


def run_python(folder, *arguments, **environment):
    """Python with the release in `folder` as its only jobcast. The processes that it starts have the same."""
    return subprocess.run(
        [sys.executable, "-P", *map(str, arguments)],
        env=os.environ | environment | {"PYTHONPATH": str(folder)},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=1800,
    )
