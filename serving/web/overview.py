"""The overview of all sites. A user gets their own jobs instead."""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from jobcast.errors import JobcastError
from jobcast.forecast import Forecast
from jobcast.reports.pages import render
from jobcast.reports.queue import Queue
from jobcast.reports.shell import Shell
from jobcast.serving.access import Viewer, viewer_of
from jobcast.serving.champions import cause, log
from jobcast.serving.load import SiteLoad
from jobcast.serving.web.pages import Web
from jobcast.serving.web.queue import is_old, load_of
from jobcast.serving.web.responses import SITE_PAGES, html_response, shell_of
from jobcast.store.database import DatabaseError, open_database
from jobcast.store.health import latest_health
from jobcast.units import format_duration


@dataclass
class Summary:
    """Of one site. With no `load` it is not loaded. `troubles` are each a sentence, and the page that says more."""

    name: str
    shell: Shell
    troubles: list[tuple[str, str]] = field(default_factory=list)
    load: SiteLoad | None = None
    queue: Queue | None = None
    forecast: Forecast | None = None
    seen: float = 0
    is_live: bool = False
    is_generated: bool = False


def routes(web: Web) -> APIRouter:
    router = web.router()
    web.keep_warm(lambda site: load_of(web, site, None))

    @router.get("/")
    def overview(http: Request) -> Response:
        viewer = viewer_of(http)
        names = web.sites(viewer)
        only = names[0] if len(names) == 1 else None
        zones = {web.timezone(name) for name in names}
        shell = shell_of(http.scope, only, names, zones.pop() if len(zones) == 1 else None)
        if viewer.user is not None:
            return RedirectResponse(shell.url("jobs"), 303, {"Cache-Control": "no-store"})
        sites = [
            _summary(web, viewer, replace(shell, site=name, timezone=web.timezone(name))) for name in names
        ]
        shell = replace(shell, refresh_seconds=web.reload_seconds)
        # The search box starts with the site where a job is most likely to be.
        busiest = max(
            sites, key=lambda site: (site.is_live, len(site.queue.jobs) if site.queue else 0), default=None
        )
        values = {
            "viewer": viewer,
            "sites": sites,
            "pages": SITE_PAGES,
            "busiest_site": busiest and busiest.name,
        }
        return html_response(http.scope, render("overview.html", shell, **values))

    return router


def _summary(web: Web, viewer: Viewer, shell: Shell) -> Summary:
    """One site's failure must not take the others' figures with it."""
    site = Summary(shell.site or "", shell)
    try:
        state = web.champions.state(site.name)
        now = web.queues.clock(site.name)
        site.seen, site.is_live = now.polled_at, now.is_live
        site.is_generated = bool(state.info and state.info.generated)
        with suppress(TimeoutError):
            if held := web.queues.latest(site.name, waits=False):
                site.queue, site.is_live = held.queue, held.queue.is_live
                if is_old(web, site.name, held):
                    age = format_duration(time.time() - held.seen)
                    site.troubles.append((f"No new data has come for {age}.", "data"))
        site.load = load_of(web, site.name, site.queue)
        site.troubles += [(_fault(part), "models") for part in state.faults]
        site.forecast = web.forecasts.latest(site.name, with_jobs=False)
        if site.forecast and site.forecast.stale:
            site.troubles.append(("The forecast is stale.", "io"))
        if state.models["runtime"].version is None:
            site.troubles.append(("No model is trained yet, so a simple rule predicts runtimes.", "models"))
        if "store" not in state.faults:
            site.troubles += _warnings(web, viewer, site.name)
    except (JobcastError, DatabaseError) as error:
        log.warning("%s is not whole in the overview: %s", site.name, cause(error))
        site.troubles.append(("Some figures cannot be read. The service's log has the cause.", "data"))
    return site


def _fault(part: str) -> str:
    return f"The service could not refresh this: {part}. It answers from what it loaded before. Its log has the cause."


def _warnings(web: Web, viewer: Viewer, site: str) -> list[tuple[str, str]]:
    """A warning may quote an error, a file or a user."""
    health = latest_health(open_database(web.home), site)
    if not (health and health.warnings):
        return []
    if viewer.sees_all_users:
        return [(warning, "data" if "ingest" in warning else "models") for warning in health.warnings]
    return [("The last health check has warnings, which an administrator can see.", "models")]
