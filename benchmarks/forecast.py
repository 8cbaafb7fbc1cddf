"""Scores forecasts of turnaround on the KTH log, through the commands that a site would run.

python benchmarks/forecast.py TRACES_FOLDER [--model precedent]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

JOBCAST = str(Path(sys.executable).with_name("jobcast"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--model", default="precedent")
    parser.add_argument("--home", help="keep the store and the page with the plots in this folder")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"JOBCAST_HOME": given.home or scratch}
        for command in ["ingest", given.traces / "kth.swf.gz"], ["backtest", "--model", given.model]:
            subprocess.run([JOBCAST, *command, "--site", "kth"], env=environment, check=True)


if __name__ == "__main__":
    main()
