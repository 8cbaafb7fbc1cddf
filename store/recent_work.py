"""What a site's latest jobs say of it. The work does not grow with the store, and is done once a revision."""

from functools import lru_cache

import pandas as pd
from sqlalchemy import Engine

from jobcast.home import Home
from jobcast.main_unit import UNIT_COLUMNS, UNITS, MainUnit, main_unit
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from jobcast.store.sites import SiteInfo, site_info

RECENT_JOBS = 20_000


def site_unit(home: Home, site: str) -> MainUnit:
    """The setting `main_unit`, or else the one that the site's latest jobs call for."""
    if setting := home.settings.site(site).main_unit:
        return UNITS[setting]
    engine = open_database(home)
    return main_unit(recent_sizes(engine, site_info(engine, site)))


@lru_cache(16)
def recent_sizes(engine: Engine, site: SiteInfo) -> pd.DataFrame:
    """The sizes, times and states of the queue and of the latest jobs to leave it. Callers share the table."""
    return load_jobs(engine, site.name, columns=[*UNIT_COLUMNS, "submit", "state"], latest=RECENT_JOBS)
