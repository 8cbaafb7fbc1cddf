"""The demo: a generated site, written as the files that a real one has."""

import shutil
from pathlib import Path

from jobcast import progress
from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.pipeline.demo.files import write_site_files
from jobcast.pipeline.demo.generate import generate_site
from jobcast.pipeline.operations.upkeep import remove_site
from jobcast.store.database import open_database
from jobcast.store.sites import site_info, site_names

SITE = "demo"


def write_demo(home: Home, jobs: int) -> list[Path]:
    """Replaces an earlier demo, but never a real site of that name."""
    engine = open_database(home)
    if SITE in site_names(engine):
        if not site_info(engine, SITE).generated:
            raise JobcastError(f"This home has a real site named {SITE}. Set JOBCAST_HOME to another folder.")
        remove_site(home, SITE)
    with progress.stage("Generating a site"):
        shutil.rmtree(home.folder("demo-logs"))
        return write_site_files(generate_site(jobs=jobs), home.folder("demo-logs"))
