"""What every page begins with: its site, its viewer and its shell."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute

from jobcast.errors import JobcastError
from jobcast.forecast import Forecast
from jobcast.reports.pages import render
from jobcast.reports.shell import Link, Shell
from jobcast.serving.access import Viewer, viewer_of
from jobcast.serving.cache import is_lost
from jobcast.serving.champions import Champions, SiteState, cause, log
from jobcast.serving.priority import giving_way, making_a_page
from jobcast.serving.turns import one_at_a_time
from jobcast.serving.visible import visible_forecast
from jobcast.serving.web.errors import PageError
from jobcast.serving.web.forecasts import Forecasts
from jobcast.serving.web.queues import Queues
from jobcast.serving.web.responses import SITE_PAGES, html_response, shell_of
from jobcast.store.database import DatabaseError, open_database
from jobcast.store.sites import site_names

__all__ = ["Page", "PageError", "Web"]

# Each further busy thread would slow predictions. With two, one slow page does not hold up the others.
PAGES_AT_ONCE = 2
# An open page asks again after this many of the service's own refreshes.
_REFRESHES_A_RELOAD = 3
_SOON_SECONDS = 3.0


class _PageRoute(APIRoute):
    """Every page pauses for predictions. Beside two busy pages, one would otherwise take three times as long."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        has_a_thread = not inspect.iscoroutinefunction(endpoint)
        super().__init__(path, making_a_page()(endpoint) if has_a_thread else endpoint, **options)


class Web:
    """What the pages share."""

    def __init__(self, champions: Champions) -> None:
        self.champions, self.home = champions, champions.home
        self.forecasts = Forecasts(champions)
        self.queues = Queues(champions, self.forecasts, self.timezone)
        self._places = asyncio.Semaphore(PAGES_AT_ONCE)
        self._warmers: list[Callable[[str], object]] = []
        self._faults: dict[tuple[str, object], str] = {}

    def router(self, is_alone: bool = False) -> APIRouter:
        """With `is_alone`, its pages are made one at a time. One that waits for that keeps no other page waiting."""

        async def in_turn() -> AsyncIterator[None]:
            async with self._places:
                yield

        waits = [one_at_a_time(), in_turn] if is_alone else [in_turn]
        turns = [Depends(wait, scope="function") for wait in waits]
        return APIRouter(include_in_schema=False, dependencies=turns, route_class=_PageRoute)

    def page(self, http: Request) -> "Page":
        """About the site that the address names, or else the only one that the viewer opens."""
        sites = self.sites(viewer_of(http))
        http.scope["shell"] = shell_of(http.scope, sites=sites)
        site = self._site(http, sites)
        http.scope["shell"] = shell_of(http.scope, site, sites, self.timezone(site))
        return Page(self, http, site)

    def sites(self, viewer: Viewer) -> list[str]:
        """Those that the viewer opens. While the store is down, the ones that are served from memory."""
        held = dict(self.champions.states)
        names = {site for site, state in held.items() if "store" in state.faults}
        if not held or len(names) < len(held):
            try:
                names.update(site_names(open_database(self.home)))
            except (JobcastError, DatabaseError):
                if not held:
                    raise
                names.update(held)
        return sorted(filter(viewer.opens, names))

    def timezone(self, site: str) -> str | None:
        state = self.champions.states.get(site)
        if named := self.home.settings.site(site).timezone or (state and state.info and state.info.timezone):
            return named
        with suppress(JobcastError, DatabaseError):
            if forecast := self.forecasts.latest(site, with_jobs=False):
                return forecast.timezone
        return None

    @property
    def reload_seconds(self) -> float:
        return _REFRESHES_A_RELOAD * self.home.settings.service.refresh_seconds

    def keep_warm(self, prepare: Callable[[str], object]) -> None:
        """Has `prepare` called for each site after each refresh, in the background. It fills a page's cache."""
        self._warmers.append(prepare)

    def warm(self) -> None:
        for site, state in list(self.champions.states.items()):
            for prepare in () if "store" in state.faults else self._warmers:
                try:
                    with giving_way(to_pages=True):
                        prepare(site)
                    self._faults.pop((site, prepare), None)
                except Exception as error:  # The page will try for itself, and say what is wrong.
                    if self._faults.get((site, prepare)) != cause(error):
                        log.warning("%s: a page could not be prepared: %s", site, cause(error))
                    self._faults[site, prepare] = cause(error)

    def _site(self, http: Request, sites: list[str]) -> str:
        asked, shell = http.query_params.get("site", "").strip(), http.scope["shell"]
        if asked in sites:
            return asked
        alike = [site for site in sites if asked.casefold() in ("", site.casefold())]
        if len(alike) == 1:
            return alike[0]
        if asked and viewer_of(http).opens(asked) and is_lost(self.home, asked):
            raise JobcastError(f"The store has lost the site {asked}.")
        links = [Link(site, shell.here({"site": site})) for site in sites]
        if not sites:
            command = "jobcast run FILE --site NAME"
            text = "No site has jobs here yet. An administrator adds one with this command."
            raise PageError(404, "There is no site yet", text, command=command, may_pass=True)
        if not asked:
            title = SITE_PAGES.get(shell.page, "This page")
            raise PageError(200, "Choose a site", f"{title} is about one site. Which one do you want?", links)
        raise PageError(
            404, "There is no such site", f"There is no site {asked[:80]!r}. You can open these.", links
        )


class Page:
    """One request for a page about one site."""

    def __init__(self, web: Web, http: Request, site: str) -> None:
        self.site, self.viewer = site, viewer_of(http)
        self.shell: Shell = http.scope["shell"]
        self.query, self.timezone = self.shell.query, self.shell.timezone
        self._web, self._scope, self._reload_seconds = web, http.scope, web.reload_seconds

    @property
    def state(self) -> SiteState:
        return self._web.champions.state(self.site)

    def forecast(self, with_jobs: bool = True) -> Forecast:
        """The latest, as this viewer may see it. Without its jobs it is quicker."""
        if (forecast := self._web.forecasts.latest(self.site, with_jobs)) is None:
            text = f"{self.site} has no forecast yet. An administrator makes one with this command."
            command = f"jobcast forecast --site {self.site}"
            raise PageError(404, "There is no forecast yet", text, command=command, may_pass=True)
        if forecast.stale:
            self.alert("Stale forecast")
        return visible_forecast(forecast, self.viewer)

    def alert(self, words: str) -> None:
        """Keeps a few words in sight, beside the date."""
        self.shell = replace(self.shell, alerts=list(dict.fromkeys([*self.shell.alerts, words])))

    def expect_news(self) -> None:
        """Something newer is being worked out, so a live page asks again soon."""
        self._reload_seconds = min(self._reload_seconds, _SOON_SECONDS)

    def respond(self, template: str, live: bool = False, status: int = 200, **values: Any) -> Response:
        """A `live` page refreshes by itself. The template also gets `shell`, `viewer` and `site`."""
        if (state := self._web.champions.states.get(self.site)) and "store" in state.faults:
            self.alert("The store is down")
        shell = replace(self.shell, refresh_seconds=self._reload_seconds if live else None)
        html = render(template, shell, **{"viewer": self.viewer, "site": self.site} | values)
        return html_response(self._scope, html, status)
