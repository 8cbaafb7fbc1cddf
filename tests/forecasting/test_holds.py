"""The advised commands, pasted into a shell beside a real Slurm."""

import pytest

from jobcast.forecasting.holds import in_ranges, slurm_command
from support.sites import eventually
from support.slurm.cluster import real_slurm

SCRIPT = "#!/bin/sh\nsleep 600\n"


@pytest.mark.stack
def test_the_commands_hold_and_release_exactly_their_jobs_and_harm_none_that_has_started():
    with real_slurm(accounting=False) as slurm:

        def held():
            listing = slurm.run("squeue", "--noheader", "--array", "--states=PD", "--format=%i %r").stdout
            return {line.split()[0] for line in listing.splitlines() if "JobHeld" in line}

        started = slurm.submit(SCRIPT)
        array, single = (slurm.submit(SCRIPT, "--begin=now+1hour", *more) for more in (["--array=0-9"], []))
        slurm.run("scontrol", "uhold", f"{array}_5")
        eventually(lambda: slurm.job(started, "State") == "RUNNING")
        wanted = [*(f"{array}_{n}" for n in (1, 2, 3, 4, 6, 8, 9)), single]
        ids = in_ranges([started, *wanted])

        slurm.run("sh", "-c", slurm_command("hold", ids))
        assert held() == {*wanted, f"{array}_5"}
        assert slurm.job(started, "State") == "RUNNING"
        slurm.run("sh", "-c", slurm_command("release", ids))
        assert held() == {f"{array}_5"}
