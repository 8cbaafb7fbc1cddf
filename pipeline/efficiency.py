"""How efficient a job or a user's latest jobs were, for a person."""

from typing import Any

from jobcast.client.jobcast_client import Client, ServiceError
from jobcast.errors import JobcastError
from jobcast.home import Home


def efficiency_of(
    home: Home, site: str, job_id: str | None, user: str | None, last: int, url: str | None
) -> dict[str, Any]:
    """Asks `url`, or else reads the home's store. It takes a job, or a user, or both."""
    if url:
        try:
            return Client(url).efficiency(site, job_id, user, last)
        except ServiceError as error:
            raise JobcastError(str(error)) from None
    from jobcast.serving.access import Viewer
    from jobcast.serving.efficiency.answerer import EfficiencyAnswerer
    from jobcast.store.database import open_database
    from jobcast.store.sites import site_info

    site_info(open_database(home), site)
    answerer = EfficiencyAnswerer(home, site, Viewer())
    answer = answerer.of_job(job_id, user) if job_id else answerer.of_user(user or "", last)
    return answer.model_dump(mode="json")
