"""Adds a site that follows a live Slurm."""

import os
import shutil
from pathlib import Path

import tomlkit

from jobcast.errors import JobcastError
from jobcast.files import replacing
from jobcast.home import Home, checked_site_name
from jobcast.pipeline.slurm.memory import Progress
from jobcast.pipeline.slurm.source import slurm_lock
from jobcast.schedulers.slurm.controller import Slurm
from jobcast.settings import settings_text
from jobcast.settings.slurm import SlurmSettings


def add_slurm_site(home: Home, site: str, history_days: int | None) -> tuple[Home, list[str]]:
    """Writes the site's settings, keeping the file's comments. Returns the home anew, and what Slurm lacks."""
    settings, own = home.settings.site(checked_site_name(site)).slurm, {}
    if settings is None:
        if not (squeue := shutil.which("squeue")):
            raise JobcastError("squeue is not on PATH. Run this where Slurm's commands work.")
        # A service manager gives `jobcast up` none of this shell's environment.
        own = {"bin_folder": str(Path(squeue).absolute().parent), "conf": os.environ.get("SLURM_CONF")}
    chosen = {key: value for key, value in (own | {"history_days": history_days}).items() if value}
    lacks = Slurm(SlurmSettings.model_validate((settings.model_dump() if settings else {}) | chosen)).lacks()
    path = home.path / "jobcast.toml"
    document = tomlkit.parse(settings_text(path))
    sites = document.setdefault("sites", tomlkit.table(is_super_table=True))
    sites.setdefault(site, tomlkit.table(is_super_table=True)).setdefault("slurm", tomlkit.table()).update(
        chosen
    )
    with replacing(path) as draft:
        draft.chmod(0o600)
        draft.write_text(tomlkit.dumps(document), encoding="utf-8")
    _forget_refusals(home, site)
    return Home(home.path), lacks


def _forget_refusals(home: Home, site: str) -> None:
    """Adding a site again is how to say that jobcast's rights, or Slurm's plugins, have changed."""
    folder = home.folder("sites", site)
    with slurm_lock(home, site):
        kept = Progress.load(folder)
        Progress(pulled_until=kept.pulled_until, last_end=kept.last_end).save(folder)
