"""The demo: a generated site, written as the files that a real one has."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from jobcast import progress
from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.pipeline.demo.centre import PRESENT, Centre, generate_centre
from jobcast.pipeline.demo.files import write_site_files
from jobcast.pipeline.demo.habits import with_memory_failures
from jobcast.pipeline.operations.upkeep import remove_site
from jobcast.store.database import open_database
from jobcast.store.sites import site_info, site_names

SITE = "demo"
# Chosen because a heavy sweep has just started when its log ends, so that the forecast has something to tell.
SEED = 42
# Models are scored as if retrained this seldom, so that each needs only one fit for its holdout.
RETRAIN_HOURS = 14 * 24


def write_demo(home: Home, jobs: int) -> list[Path]:
    """Replaces an earlier demo, but never a real site of that name."""
    engine = open_database(home)
    if SITE in site_names(engine):
        if not site_info(engine, SITE).generated:
            raise JobcastError(f"This home has a real site named {SITE}. Set JOBCAST_HOME to another folder.")
        remove_site(home, SITE)
    with progress.stage("Generating a site"):
        shutil.rmtree(home.folder("demo-logs"))
        return write_centre(home, demo_centre(jobs))


def demo_centre(jobs: int) -> Centre:
    """Some of its jobs run out of memory."""
    centre = generate_centre(SEED, jobs)
    return replace(centre, jobs=with_memory_failures(centre.jobs, SEED))


def write_centre(home: Home, centre: Centre, until: float = PRESENT) -> list[Path]:
    """The files to ingest. The cluster's description goes where a poll of the scheduler would leave it."""
    description = home.folder("sites", SITE) / "cluster.json"
    description.write_text(centre.cluster.model_dump_json(), encoding="utf-8")
    # Its time is taken for that of the last poll. With today's, the log's queue would seem to have stood still since.
    os.utime(description, (until, until))
    span = centre.monitored_since, until
    return write_site_files(centre.jobs, home.folder("demo-logs"), centre.traffic, span)
