"""One job script's prediction."""

import sys
from pathlib import Path
from typing import Any

from jobcast.client.jobcast_client import Client, ServiceError
from jobcast.errors import InputError, JobcastError
from jobcast.home import Home
from jobcast.ingest.paths import STANDARD_INPUT, shown
from jobcast.ingest.scripts.directives import read_directives, script_request
from jobcast.job_limits import MAX_SCRIPT
from jobcast.pipeline.operations.service import running_service
from jobcast.serving.schemas import PredictRequest
from jobcast.text import decode, is_binary


def job_of_script(path: Path, user: str, lsf_memory_unit: str | None = None) -> dict[str, Any]:
    """As a scheduler would record it: named after its file, and run where it is submitted."""
    name = shown(path)
    with sys.stdin.buffer if str(path) == STANDARD_INPUT else path.open("rb") as file:
        raw = file.read(MAX_SCRIPT + 1)
    if len(raw) > MAX_SCRIPT:
        raise InputError(name, f"a job script may have {MAX_SCRIPT:,} bytes at most")
    script = decode(raw)
    if not script.strip() or is_binary(raw):
        raise InputError(name, "the file is empty, or not a text file. Give a job script.")
    implied = {
        "user": user,
        "name": "sbatch" if str(path) == STANDARD_INPUT else path.name,
        "workdir": str(Path.cwd()),
    }
    return implied | read_directives(script, name, lsf_memory_unit) | {"script": script}


def predict_script(
    home: Home, site: str, path: Path, user: str, url: str | None, **options: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The job and its answer, which always has `notes` and `warnings`."""
    unit = home.settings.site(site).ingest.lsf_memory_unit
    job = job_of_script(path, user, unit)
    answer = predict_job(home, site, job, url, read_directives=True, check_partition=True, **options)
    # The service's own notes lack the file's name.
    return job, answer | {"notes": list(script_request(job["script"], shown(path), unit).notes)}


def predict_job(
    home: Home, site: str, job: dict[str, Any], url: str | None, **options: Any
) -> dict[str, Any]:
    """Asks `url`, or the home's running service. With neither, the same code answers in this process."""
    if url := url or running_service(home):
        try:
            return Client(url).predict(site, [job], **options)[0]
        except ServiceError as error:
            raise JobcastError(str(error)) from None
    from jobcast.serving.answers import answer
    from jobcast.serving.champions import Champions
    from jobcast.store.database import open_database
    from jobcast.store.sites import site_info

    site_info(open_database(home), site)
    request = PredictRequest.model_validate({"site": site, "jobs": [job], **options})
    state = Champions(home).state_for(request)
    return answer(home, request, state.models, state.history, state.info)[0]
