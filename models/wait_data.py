"""Whether a log's waits are worth learning from."""

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, wait_seconds

LEAST_JOBS_THAT_WAITED = 10
# On every whole log that was tried, three jobs in ten or more start within a minute.
PROMPT_SECONDS, LEAST_PROMPT_SHARE = 60, 0.03


def lack_of_waits(jobs: pd.DataFrame) -> str | None:
    """A log that does not record waits gives each job its submission as its start. None if this one has waits."""
    waits = _known_waits(jobs)
    if (waited := np.count_nonzero(waits)) >= min(LEAST_JOBS_THAT_WAITED, max(len(waits), 1)):
        return None
    found = f"all but {waited} of its {len(waits):,} jobs start" if waited else "every job in it starts"
    return f"needs a log with real waits, and {found} at the moment of submission"


def doubt_about_waits(jobs: pd.DataFrame) -> str | None:
    """A log that was put together from queue listings lacks the jobs that started between two of them."""
    share = float(np.mean(_known_waits(jobs) <= PROMPT_SECONDS))
    if share >= LEAST_PROMPT_SHARE:
        return None
    return (
        f"only {100 * share:.1f} % of jobs started within a minute. If the log holds only the jobs that were "
        "seen waiting, the predicted waits will be too long. Ingest the scheduler's whole accounting"
    )


def _known_waits(jobs: pd.DataFrame) -> Floats:
    waits = wait_seconds(jobs)
    return waits[np.isfinite(waits)]
