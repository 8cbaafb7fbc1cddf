"""A site's usage over a range of time: by user, account or queue, in total, and period by period."""

from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np
import pandas as pd

from jobcast.home import Home
from jobcast.jobs import Floats
from jobcast.main_unit import UNITS, MainUnit
from jobcast.reports.usage.capacity import most_in_use, stated_capacity
from jobcast.reports.usage.ledger import Ledger, Log, ledger_of
from jobcast.reports.usage.periods import (
    DAY,
    HOUR,
    STEPS,
    Periods,
    RangeError,
    Step,
    cut,
    is_midnight,
    label,
    step_numbers,
    whole_days,
    zone_of,
)
from jobcast.reports.usage.profiles import ClassCounts
from jobcast.reports.usage.rows import UsageRow, facet_groups, grouped_rows, ratio
from jobcast.reports.usage.tally import Tally
from jobcast.store.database import open_database
from jobcast.store.recent_work import recent_sizes, site_unit
from jobcast.store.sites import SiteInfo, site_info

GROUPS = ("user", "account", "queue")
GROUPINGS = (*GROUPS, *STEPS)
# Hours are not kept in the ledger, so only a short range is shown in them unasked.
_UNASKED_HOURS, MOST_HOURS = 50, 32 * 24 + 1
_STEP_SECONDS: dict[Step, float] = {"hour": HOUR, "day": DAY, "week": 7 * DAY}


@dataclass(frozen=True)
class Period:
    """`since` and `until` are those of the part that the log covers."""

    since: float
    until: float
    row: UsageRow

    def in_use(self, unit: MainUnit, kind: str = "") -> float | None:
        """The mean number that jobs held. `kind` is as in `UsageRow.hours`."""
        return ratio(self.row.hours(unit, kind) if self.row.jobs else 0, (self.until - self.since) / HOUR)


@dataclass(frozen=True)
class Evalix:
    """`classes` are by target and job class, as `ClassCounts.by_job_class` gives them."""

    profiles: dict[str | None, str]
    job_classes: list[UsageRow]
    classes: dict[str, dict[str, list[int]]]


@dataclass(frozen=True)
class Usage:
    """`since` and `until` are the range, cut to what the log covers. They are equal if that is nothing.

    `logged` is the log's first and last moment. With a `user`, every figure is of that user's jobs alone.
    `capacity` is by the name of a unit. Those in `estimated` are the most that jobs held at once.

    A log that was cut at some submission goes on to its jobs' ends, but lacks the jobs that ran beside them. So
    utilisation is of the `complete` part, which ends with the day of the last submission or listing of the queue.
    """

    site: SiteInfo
    by: str
    user: str | None
    timezone: str | None
    currency: str
    unit: MainUnit
    since: float
    until: float
    logged: tuple[float, float] | None
    rows: list[UsageRow]
    total: UsageRow
    step: Step
    over_time: list[Period]
    complete: Period
    capacity: dict[str, float | None] = field(default_factory=dict)
    estimated: frozenset[str] = frozenset()
    evalix: Evalix | None = None
    also: dict[str, list[UsageRow]] = field(default_factory=dict)

    @property
    def hours(self) -> float:
        return (self.until - self.since) / HOUR

    @property
    def whole(self) -> Period:
        return Period(self.since, self.until, self.total)

    @property
    def capacity_is_estimate(self) -> bool:
        return self.unit.name in self.estimated

    @property
    def utilisation(self) -> float | None:
        return self.utilisation_in(self.whole)

    def utilisation_in(self, period: Period, unit: MainUnit | None = None) -> float | None:
        """The share of the site's capacity that jobs held, in the main unit unless another is given."""
        unit = unit or self.unit
        if period.since >= self.complete.until:
            return None
        period = self.complete if period == self.whole else period
        return ratio(period.in_use(unit), self.capacity.get(unit.name))


def site_timezone(home: Home, site: SiteInfo) -> str | None:
    return home.settings.site(site.name).timezone or site.timezone


def site_ledger(home: Home, site: SiteInfo) -> Ledger:
    prices = home.settings.site(site.name).prices
    return ledger_of(open_database(home), site.name, zone_of(site_timezone(home, site)), prices)


def site_usage(
    home: Home,
    site: str,
    by: str = "user",
    since: float | None = None,
    until: float | None = None,
    user: str | None = None,
    *,
    most_periods: int = 200,
    with_evalix: bool = False,
    also: tuple[str, ...] = (),
) -> Usage:
    """From `since` up to `until`, and by default over the whole log. Callers share the result.

    Unless `by` is itself a step of time, `over_time` has the finest step that gives `most_periods` or so.
    `also` names more of the `GROUPS` to make rows for.
    """
    if by not in GROUPINGS:
        raise RangeError(f"Usage cannot be grouped by {by[:40]!r}. Choose from: {', '.join(GROUPINGS)}.")
    info = site_info(open_database(home), site)
    question = by, since, until, user, most_periods, with_evalix, also
    usage: Usage = site_ledger(home, info).log().once(_usage, home, info, *question)
    return usage


def whole_usage(home: Home, site: str) -> Usage:
    """All that a report shows."""
    return site_usage(home, site, with_evalix=True, also=GROUPS[1:])


def complete_until(home: Home, site: SiteInfo) -> float | None:
    """The log's last submission, or the last listing of its queue. None if it has no jobs."""
    submits = recent_sizes(open_database(home), site)["submit"]
    return float(max(submits.max(), site_ledger(home, site).log().listed_until)) if len(submits) else None


def _usage(
    home: Home,
    site: SiteInfo,
    by: str,
    since: float | None,
    until: float | None,
    user: str | None,
    most_periods: int,
    with_evalix: bool,
    also: tuple[str, ...],
) -> Usage:
    ledger, timezone, unit = site_ledger(home, site), site_timezone(home, site), site_unit(home, site.name)
    log, zone = ledger.log(), zone_of(timezone)
    # A bound beyond the log cuts no job.
    since = since if since is not None and since > log.first else None
    until = until if until is not None and until <= log.present else None
    first, last = _covered(log, since, until)
    step = _step(by, last - first, most_periods)
    tally, owners, periods = _tallied(ledger, log, since, until, step, zone)
    if since is None and len(tally.sums):
        # Nothing says that the machine stood empty while the log's first jobs waited.
        skipped = int(tally.sums["period"].min())
        tally, periods = tally.counted_from(skipped), Periods(periods.edges[skipped:])
        first = max(first, float(periods.edges[0]))
    edges = np.clip(periods.edges, first, last)
    capacity, estimated = ({}, frozenset()) if user is not None else _capacity(home, site, tally, edges)
    if user is not None:
        tally = tally.where("owner", np.flatnonzero(owners["user"] == user))

    opening = np.arange(len(edges)) == 0

    def by_facet(facet: str) -> list[UsageRow]:
        own = tally if facet in GROUPS else tally.without_waits()
        rows = grouped_rows(own, "owner", *facet_groups(owners, facet), opening, unit)
        return sorted((row for row in rows if row.jobs), key=lambda row: (-(row.hours(unit) or 0), -row.jobs))

    (total,) = grouped_rows(tally, "owner", np.zeros(len(owners), dtype=np.int64), [None], opening, unit)
    over_time = _over_time(tally, periods, edges, step, zone, unit) if total.jobs else []
    evalix = None
    if with_evalix:
        counts = ClassCounts(tally, owners)
        evalix = Evalix(counts.profiles(), by_facet("job_class"), counts.by_job_class())
    return Usage(
        site=site,
        by=by,
        user=user,
        timezone=timezone,
        currency=home.settings.site(site.name).prices.currency,
        unit=unit,
        since=first,
        until=last,
        logged=(log.first, log.present) if log.spans else None,
        rows=by_facet(by) if by in GROUPS else [period.row for period in over_time],
        total=total,
        step=step,
        over_time=over_time,
        complete=_complete(home, site, tally, edges, unit) or Period(first, last, total),
        capacity=capacity,
        estimated=estimated,
        evalix=evalix,
        also={facet: by_facet(facet) for facet in also},
    )


def _covered(log: Log, since: float | None, until: float | None) -> tuple[float, float]:
    if not log.spans:
        return 0.0, 0.0
    first = log.first if since is None else since
    return first, max(log.present if until is None else until, first)


def _step(by: str, seconds: float, most_periods: int) -> Step:
    if by == "hour" and seconds > MOST_HOURS * HOUR:
        raise RangeError("Usage by hour needs a range of a month at most. Shorten it, or group by day.")
    for step in STEPS:
        most = min(most_periods, _UNASKED_HOURS) if step == "hour" else most_periods
        if by == step or (by in GROUPS and seconds <= most * _STEP_SECONDS.get(step, 0)):
            return step
    return "month"


def _tallied(
    ledger: Ledger, log: Log, since: float | None, until: float | None, step: Step, zone: tzinfo
) -> tuple[Tally, pd.DataFrame, Periods]:
    """With the periods numbered from 0. The last reaches past the present, so a job that starts then counts."""
    first, last = _covered(log, since, until)
    if until is None and first <= log.present:
        last = np.nextafter(last, np.inf)
    if last == first:
        periods = Periods(np.array([np.inf, np.inf]))
    elif step != "hour" and all(is_midnight(bound, zone) for bound in (since, until) if bound is not None):
        days = whole_days(first, log.present if until is None else last - 1, zone)
        tally, owners = ledger.by_day(days)
        return tally.counted_from(days.first), owners, Periods(days.edges)
    else:
        periods = cut(first, last, step, zone)
    return *ledger.afresh(periods), periods


def _over_time(
    tally: Tally, periods: Periods, edges: Floats, step: Step, zone: tzinfo, unit: MainUnit
) -> list[Period]:
    steps = step_numbers(periods, step, zone)
    opening = np.diff(steps, prepend=-1) > 0
    bounds = np.append(edges[:-1][opening], edges[-1]).tolist()
    names = [label(moment, step, zone) for moment in bounds[:-1]]
    rows = grouped_rows(tally, "period", steps, names, opening, unit)
    return [
        Period(since, until, row)
        for since, until, row in zip(bounds, bounds[1:], rows, strict=False)
        if until > since or row.jobs
    ]


def _complete(home: Home, site: SiteInfo, tally: Tally, edges: Floats, unit: MainUnit) -> Period | None:
    """None if the whole range is."""
    if (moment := complete_until(home, site)) is None:
        return None
    later = edges[:-1] >= whole_days(moment, moment, zone_of(site_timezone(home, site))).edges[-1]
    if not later.any():
        return None
    tally = tally.without_waits()
    row, _ = grouped_rows(
        tally, "period", later.astype(np.int64), [None, None], np.arange(len(edges)) == 0, unit
    )
    return Period(float(edges[0]), float(edges[later.argmax()]), row)


def _capacity(
    home: Home, site: SiteInfo, tally: Tally, edges: Floats
) -> tuple[dict[str, float | None], frozenset[str]]:
    """What is not stated is the most that the latest jobs held at once, or the fullest period's mean if more."""
    recent = recent_sizes(open_database(home), site)
    capacity = stated_capacity(home, site, recent)
    unstated = [unit for unit in UNITS.values() if capacity[unit.name] is None and unit.key in tally.sums]
    hours = np.maximum(np.diff(edges) / HOUR, 1e-9)
    for unit in unstated:
        held = np.bincount(tally.sums["period"], tally.sums[unit.key].fillna(0), len(hours))
        capacity[unit.name] = (
            max(most_in_use(recent, unit), float(np.ceil((held / hours).max().round(6)))) or None
        )
    return capacity, frozenset(unit.name for unit in unstated if capacity[unit.name])
