"""When one job will start, for a person."""

from contextlib import suppress

from pydantic import ValidationError

from jobcast.client.jobcast_client import Client, ServiceError
from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.pipeline.operations.service import running_service
from jobcast.store.database import open_database
from jobcast.store.sites import site_info
from jobcast.when import When


def when_job(home: Home, site: str, job_id: str) -> When:
    """Asks the home's running service. Without one, the same code answers in this process."""
    if url := running_service(home):
        try:
            with suppress(ValidationError):  # A service of an earlier release may still be running.
                return When.model_validate(Client(url).when(site, job_id))
        except ServiceError as error:
            if error.status == 404:
                site_info(open_database(home), site)
                raise JobcastError(str(error)) from None
    from jobcast.serving.champions import Champions
    from jobcast.serving.when.answerer import WhenAnswerer

    site_info(open_database(home), site)
    return WhenAnswerer(Champions(home), store_seconds=None).answer(site, job_id)
