"""A site's whole log, as sums of its usage need it."""

from jobcast.features.history import History
from jobcast.home import Home
from jobcast.jobs import COLUMNS, TEXT_COLUMNS, job_table
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs

_COLUMNS = [name for name in COLUMNS if name not in TEXT_COLUMNS or name in ("job_id", "user", "state")]


def usage_history(home: Home, site: str) -> History:
    """Scripts, names and paths are left unknown. They would take most of the memory."""
    return History(job_table(load_jobs(open_database(home), site, columns=_COLUMNS)))
