"""Stand-ins for Slurm's commands, for what a healthy Slurm cannot be made to show on demand."""

from jobcast.schedulers.slurm.controller import Slurm
from jobcast.settings.slurm import SlurmSettings


def slurm_whose(folder, program, does, **settings):
    (folder / program).write_text(f'#!/bin/sh\necho called >> "{folder}/calls"\n{does}\n')
    (folder / program).chmod(0o755)
    return Slurm(SlurmSettings(bin_folder=str(folder), **settings))
