"""The usage and waste page."""

from datetime import date, timedelta

from fastapi import APIRouter, Request, Response

from jobcast.home import Home
from jobcast.reports.pages import render
from jobcast.reports.shell import Link
from jobcast.reports.usage.periods import day_of, zone_of
from jobcast.reports.usage.section import usage_section
from jobcast.reports.usage.summary import (
    GROUPS,
    Usage,
    complete_until,
    site_ledger,
    site_timezone,
)
from jobcast.serving.usage import allowed_question, csv_response, groups_for, usage_between
from jobcast.serving.web.kept import KeptAnswers
from jobcast.serving.web.pages import Page, PageError, Web
from jobcast.store.database import open_database
from jobcast.store.sites import site_info

_USUAL, _WHOLE = "30-days", "all"


def routes(web: Web) -> APIRouter:
    router, home, kept = web.router(), web.home, KeptAnswers(web.home)

    def prepare(site: str) -> None:
        kept.renew(site)
        _, since, until = kept.get(site, _ranges)[_USUAL]
        kept.get(site, usage_between, since, until, GROUPS[0], None, True)
        site_ledger(home, site_info(open_database(home), site)).fill()

    web.keep_warm(prepare)

    @router.get("/usage")
    def usage(http: Request) -> Response:
        page = web.page(http)
        query, ranges = page.query, kept.get(page.site, _ranges)
        chosen = None if {"from", "to"} & query.keys() else query.get("range", _USUAL)
        if chosen is None:
            since, until = query.get("from", ""), query.get("to", "")
        else:
            chosen = chosen if chosen in ranges else _USUAL
            _, since, until = ranges[chosen]
        by, user, is_download = query.get("by", ""), query.get("user", ""), query.get("format") == "csv"
        if by and by not in GROUPS and not is_download:
            raise PageError(422, "This request is not right", f"This page groups by {' or '.join(GROUPS)}.")
        question = since, until, *allowed_question(page.viewer, page.site, by, user)
        if is_download:
            return csv_response(usage_between(home, page.site, *question))
        found = kept.get(page.site, usage_between, *question, True)
        links = [
            Link(label, page.shell.url("usage", range=name, by=by, user=user), name == chosen)
            for name, (label, _, _) in ranges.items()
        ]
        section = usage_section(page.shell, found, _choices(page, found, links, since, until))
        return page.respond("usage_page.html", live=chosen is not None, section=section)

    return router


def _ranges(home: Home, site: str) -> dict[str, tuple[str, str, str]]:
    """By name, a label and the first and last day. They count back from the log's last day, which may be long ago."""
    info = site_info(open_database(home), site)
    moment = complete_until(home, info)
    last = date.today() if moment is None else day_of(moment, zone_of(site_timezone(home, info)))
    month = last.replace(day=1)
    before = (month - timedelta(1)).replace(day=1)
    days = {
        "7-days": ("7 days", last - timedelta(6), last),
        _USUAL: ("30 days", last - timedelta(29), last),
        "this-month": (f"{month:%B %Y}", month, last),
        "last-month": (f"{before:%B %Y}", before, month - timedelta(1)),
    }
    ranges = {name: (label, str(first), str(final)) for name, (label, first, final) in days.items()}
    return ranges | {_WHOLE: ("Whole log", "", "")}


def _choices(page: Page, usage: Usage, ranges: list[Link], since: str, until: str) -> str:
    zone, viewer = zone_of(usage.timezone), page.viewer
    days = [since, until]
    if usage.hours:
        days = [str(day_of(moment, zone)) for moment in (usage.since, max(usage.until - 1, usage.since))]
    asked = {
        "from": since,
        "to": until,
        "range": None if since or until else _WHOLE,
        "user": page.query.get("user"),
    }
    return render(
        "usage_choices.html",
        page.shell,
        ranges=ranges,
        first_day=days[0],
        last_day=days[1],
        by=usage.by,
        groups=groups_for(viewer),
        downloads=[
            Link(f"by {by}", page.shell.url("usage", **asked, by=by, format="csv"))
            for by in (usage.by, usage.step)
            if usage.rows
        ],
        is_anonymous=viewer.user is None and not viewer.sees_all_users,
    )
