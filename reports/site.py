"""A site's report: the pages of the service as one file, after a first screen on waits, waste and risk."""

from markupsafe import Markup

from jobcast.features.history import History
from jobcast.forecast import Forecast
from jobcast.models.waste.record import track_records
from jobcast.reports.data import data_section
from jobcast.reports.gains import NoGainKnown, SoftLimitGain, gains_section
from jobcast.reports.io import io_section
from jobcast.reports.models import REPLAYED_JOBS, health_section
from jobcast.reports.pages import render
from jobcast.reports.queue import queue_section
from jobcast.reports.shell import Link, Shell
from jobcast.reports.standings import Standings, contest_charts
from jobcast.reports.usage import words
from jobcast.reports.usage.section import usage_section
from jobcast.reports.usage.summary import Usage
from jobcast.settings import SiteSettings
from jobcast.store.health import Health
from jobcast.store.intake import Intake
from jobcast.targets import RUNTIME, lack

__all__ = ["Standings", "site_report"]

CONTENTS = {
    "summary": "Summary",
    "verdict": "Gains",
    "usage": "Usage",
    "forecast": "Queue",
    "io": "IO",
    "models": "Models",
    "data": "Data",
}


def site_report(
    settings: SiteSettings,
    usage: Usage,
    intake: Intake,
    history: History,
    standings: list[Standings],
    left_out: dict[str, str],
    forecast: Forecast | None,
    health: Health,
    gain: SoftLimitGain | NoGainKnown | None = None,
) -> Markup:
    """`history` is what training reads, and `left_out` says why each other target or model is not trained."""
    site, has_requests = usage.site, bool((history.jobs.requested_seconds > 0).any())
    links = [Link(label, f"#{part}") for part, label in CONTENTS.items() if forecast or part != "io"]
    alerts = ["Stale forecast"] if forecast and forecast.stale else []
    shell = Shell(site.name, usage.timezone, links, alerts)
    scored = {each.target.name: each for each in standings if each.own}
    records = track_records(history, settings.warnings, REPLAYED_JOBS)
    sections = {
        "usage": usage_section(shell, usage),
        "health": health_section(shell, health, records),
        "data": data_section(shell, intake, settings.stale_data_hours, sees_files=False),
    }
    if forecast:
        sections |= {"queue": queue_section(shell, forecast), "io": io_section(shell, forecast)}
    return render(
        "site.html",
        shell,
        site=site,
        usage=usage,
        words=words,
        has_requests=has_requests,
        standings=standings,
        runtime=scored.get("runtime"),
        wait=scored.get("wait"),
        memory=scored.get("mem_max_node"),
        charts={name: contest_charts(each, has_requests) for name, each in scored.items()},
        left_out=left_out,
        untrainable=lack(RUNTIME, history.table),
        forecast=forecast,
        has_other_versions=forecast is not None and _has_other_versions(forecast, standings),
        health=health,
        records=records,
        gain=gain if isinstance(gain, SoftLimitGain) else None,
        gains=gain and gains_section(site.name, gain),
        sections=sections,
    )


def _has_other_versions(forecast: Forecast, standings: list[Standings]) -> bool:
    served = {each.target.name: f"{each.champion} (version {each.version})" for each in standings}
    return any(served.get(target, model) != model for target, model in forecast.models.items())
