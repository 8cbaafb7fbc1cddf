"""Things that are slow to make, made once for all of pytest-xdist's workers."""

import os
import shutil

from filelock import FileLock


def made_once(tmp_path_factory, name, make):
    """The folder that `make(folder)` has filled, in this worker or in another. Tests must only read it."""
    common = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        common = common.parent
    folder, finished = common / name, common / f"{name}.finished"
    with FileLock(common / f"{name}.lock"):
        if not finished.exists():
            shutil.rmtree(folder, ignore_errors=True)  # Another worker may have failed half-way.
            folder.mkdir()
            make(folder)
            finished.touch()
    return folder
