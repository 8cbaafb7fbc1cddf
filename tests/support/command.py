"""Runs the installed `jobcast` command as a user would."""

import io
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

JOBCAST = str(Path(sys.executable).with_name("jobcast"))


def jobcast(*arguments, home=None, ok=True, **options):
    environment = os.environ | ({"JOBCAST_HOME": str(home.path)} if home else {})
    done = subprocess.run(
        [JOBCAST, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=environment,
        timeout=900,
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done


def jobcast_json(*arguments, **options):
    return json.loads(jobcast(*arguments, "--json", **options).stdout)


def jobcast_here(*arguments, home=None, ok=True):
    """Like `jobcast`, but in this process, which saves some seconds of imports."""
    from jobcast.cli.main import main

    stdout, stderr, on_sigterm = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(stdout), redirect_stderr(stderr):
        patch.setattr(sys, "argv", ["jobcast", *map(str, arguments)])
        if home:
            patch.setenv("JOBCAST_HOME", str(home.path))
        try:
            with pytest.raises(SystemExit) as ended:
                main()
        finally:
            signal.signal(signal.SIGTERM, on_sigterm)
    done = subprocess.CompletedProcess(arguments, ended.value.code or 0, stdout.getvalue(), stderr.getvalue())
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done


def installed(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")
