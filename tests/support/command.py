"""Runs the installed `jobcast` command as a user would."""

import json
import os
import subprocess
import sys
from pathlib import Path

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
