"""One job script's plan."""

import time
from pathlib import Path
from typing import Any

from jobcast.client.jobcast_client import Client, ServiceError
from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.ingest.paths import shown
from jobcast.ingest.scripts.directives import script_request
from jobcast.pipeline.operations.service import running_service
from jobcast.pipeline.predict import job_of_script
from jobcast.store.database import open_database
from jobcast.store.jobs import job_counts
from jobcast.store.sites import site_info
from jobcast.targets import RUNTIME, WAIT
from jobcast.units import iso, parse_moment


def plan_script(
    home: Home, site: str, path: Path, user: str, url: str | None, at: str | None, risk: float | None
) -> dict[str, Any]:
    """The job, its plan, and the answer's `moment`, `timezone` and `stale`."""
    unit = home.settings.site(site).ingest.lsf_memory_unit
    job = job_of_script(path, user, unit)
    options: dict[str, Any] = {"risk": risk}
    if at is not None:
        # Another home's service may be at `url`, and no model can be trained for that one from here.
        options |= (
            {"as_of": parse_moment(at, home.settings.site(site).timezone)} if url else _past(home, site, at)
        )
    answer = _ask(home, site, job, url, options)
    (plan,) = answer.pop("plans")
    # The service's own notes lack the file's name.
    unnamed, own = (script_request(job["script"], name, unit).notes for name in ("script", shown(path)))
    named = dict(zip(unnamed, own, strict=True))
    plan["notes"] = [named.get(note, note) for note in plan["notes"]]
    return {"job": {name: value for name, value in job.items() if name != "script"}, **answer, **plan}


def _past(home: Home, site: str, at: str) -> dict[str, float]:
    """Within the log, the plan is made by models that know nothing after that time. They are trained if need be."""
    engine = open_database(home)
    info = site_info(engine, site)
    moment = parse_moment(at, home.settings.site(site).timezone or info.timezone)
    _, _, first, latest = job_counts(engine, site)
    if first is None or latest is None:
        raise JobcastError(f"{site} has no jobs. Add some with: jobcast ingest FILE --site {site}")
    if not first <= moment <= max(time.time(), latest + 1):
        raise JobcastError(
            f"That time is outside the log of {site}, which runs from {iso(first)} to {iso(latest)}."
        )
    if moment > latest:
        return {"as_of": moment}
    from jobcast.pipeline.training.train import ensure_past_models

    ensure_past_models(home, site, moment, [RUNTIME.name, WAIT.name])
    return {"as_of": moment, "models_as_of": moment}


def _ask(
    home: Home, site: str, job: dict[str, Any], url: str | None, options: dict[str, Any]
) -> dict[str, Any]:
    """Asks `url`, or the home's running service. With neither, the same code answers in this process."""
    if url := url or running_service(home):
        try:
            return Client(url).plan(site, [job], **options)
        except ServiceError as error:
            raise JobcastError(str(error)) from None
    from jobcast.serving.champions import Champions
    from jobcast.serving.plan.planner import plans
    from jobcast.serving.plan.schemas import PlanRequest

    site_info(open_database(home), site)
    request = PlanRequest.model_validate({"site": site, "jobs": [job], **options})
    return plans(home, request, Champions(home).state_for(request))
