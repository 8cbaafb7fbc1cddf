"""Reduces a forecast to what a viewer may see. Count totals, such as the queue's depth, before reducing it."""

import re
from functools import lru_cache

from jobcast.forecast import Burst, Forecast, JobForecast
from jobcast.forecasting.reasons import quoted_in
from jobcast.serving.access import Viewer
from jobcast.serving.when.codes import sentence

# Any other note, or reason for being stale, may quote a job, a file, an address or an error.
_PLAIN_REMARK = re.compile(
    r"The queue is as it was at the last ingest|The \w+ count is the highest|There is too little IO data"
    r"|No IO model is trained|The file system's traffic was last measured|No forecast has been made for"
)
_FAILED = "A later forecast failed. The site's operator can see why."
_UNKNOWN_REASON = "The scheduler holds it back. See the scheduler's own list of jobs."


def visible_forecast(forecast: Forecast, viewer: Viewer) -> Forecast:
    """A user gets their own jobs and causes alone. A viewer who is no known user gets every job, with no names."""
    if viewer.sees_all_users:
        return forecast
    io, why = forecast.io, forecast.stale_reason
    if io:
        io = io.model_copy(update={"bursts": [visible_burst(burst, viewer) for burst in io.bursts]})
    return forecast.model_copy(
        update={
            "jobs": [visible_job(job, viewer) for job in forecast.jobs if viewer.may_look_up(job.user)],
            "io": io,
            "notes": [note for note in forecast.notes if _PLAIN_REMARK.match(note)],
            "stale_reason": why if why is None or _PLAIN_REMARK.match(why) else _FAILED,
        }
    )


def visible_job(job: JobForecast, viewer: Viewer) -> JobForecast:
    """For a job that the viewer may look up."""
    if viewer.sees_all_users:
        return job
    hidden = {} if viewer.may_see(job.user) else {"user": None, "name": None}
    return job.model_copy(update=hidden | {"reason": job.reason and plain_reason(job.reason)})


def visible_burst(burst: Burst, viewer: Viewer) -> Burst:
    """The shares that are left out count as other users'. Only an administrator can act on a hold."""
    if viewer.sees_all_users:
        return burst
    own = {
        name: [cause for cause in getattr(burst, name) if viewer.may_see(cause.user)]
        for name in ("causes", "users", "sweeps")
    }
    return burst.model_copy(update=own | {"hold": None})


@lru_cache(maxsize=1_024)
def plain_reason(reason: str) -> str:
    """A scheduler's own words may name a reservation, an account or another user."""
    said = quoted_in(reason)
    return reason if said is None else sentence(said) or _UNKNOWN_REASON
