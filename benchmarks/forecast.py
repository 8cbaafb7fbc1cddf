"""Scores forecasts on the KTH and Theta logs, through the commands that a site would run.

python benchmarks/forecast.py TRACES_FOLDER [--model precedent] [--only turnaround|bursts]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

JOBCAST = str(Path(sys.executable).with_name("jobcast"))
FILES = {"kth": "kth.swf.gz", "theta": "theta.csv"}
THRESHOLD = "--threshold 1.12e9"
PARTS = {
    "turnaround": ("kth", "backtest --model {model} --jobs 10000"),
    "bursts": ("theta", "backtest --model {model} --forecasts 250 " + THRESHOLD),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--model", default="precedent")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--home", help="keep the store and the pages with the plots in this folder")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"JOBCAST_HOME": given.home or scratch}
        for part in given.only or PARTS:
            site, command = PARTS[part]
            ingest = [JOBCAST, "ingest", given.traces / FILES[site], "--site", site]
            subprocess.run(ingest, env=environment, check=True, stdout=subprocess.DEVNULL)
            arguments = [*command.format(model=given.model).split(), "--site", site]
            print("\n$ jobcast", *arguments, flush=True)
            subprocess.run([JOBCAST, *arguments], env=environment, check=True)


if __name__ == "__main__":
    main()
