"""Where each version of Slurm is installed. As a program, it builds the trees that are missing."""

import os
import subprocess
from pathlib import Path

# Debian's suite for each version. forky is the testing suite, so its Slurm may be a later one.
SUITES = {"24.11": "trixie", "26.05": "forky"}
INSTALLED = "22.05"
TREES = Path(os.environ.get("SLURM_TREES") or "/var/cache/jobcast-tests")
PROGRAMS = ("munged", "mariadbd", "slurmdbd", "slurmctld", "slurmd")


class Unavailable(Exception):
    """This machine cannot run that Slurm. The message says why."""


def tree_of(version):
    """The root folder that holds that version: this machine's own for the oldest."""
    root = Path("/") if version == INSTALLED else TREES / SUITES[version]
    if not root.is_dir():
        log = root.with_suffix(".log")
        if log.exists():
            last_lines = " ".join(log.read_text(errors="replace").splitlines()[-3:])
            raise Unavailable(f"its tree could not be built. {log} ends: {last_lines}")
        raise Unavailable(f"{root} is not there. As root, run: python3 tests/support/slurm/trees.py")
    if missing := [program for program in PROGRAMS if not (root / "usr/sbin" / program).exists()]:
        raise Unavailable(f"{', '.join(missing)} not installed in {root}")
    return root.resolve()


def build_missing():
    """A failure is left in the log, for that version's tests to report. The other tests can still run."""
    TREES.mkdir(parents=True, exist_ok=True)
    for suite in SUITES.values():
        root = TREES / suite
        if not root.is_dir():
            with root.with_suffix(".log").open("w") as log:
                command = [Path(__file__).with_name("make-root"), suite, root]
                failed = subprocess.run(command, stdout=log, stderr=log).returncode
            print(f"{root}: not built. See {log.name}" if failed else f"{root}: built", flush=True)


if __name__ == "__main__":
    build_missing()
