"""Each user's hours and Evalix profile, over a whole log."""

from dataclasses import dataclass

import numpy as np

from jobcast.features.history import History
from jobcast.jobs import runtime_seconds
from jobcast.main_unit import CORE, GPU, MainUnit, main_unit
from jobcast.reports.usage.periods import Periods
from jobcast.reports.usage.profiles import ClassCounts
from jobcast.reports.usage.rows import UsageRow, facet_groups, grouped_rows
from jobcast.reports.usage.tally import Owners, Tally
from jobcast.settings.prices import Prices


@dataclass(frozen=True)
class UserProfile:
    """None is unknown. Used and idle hours are of the jobs whose use was measured."""

    user: str | None
    profile: str
    jobs: int
    allocated_core_hours: float | None
    used_core_hours: float | None
    idle_core_hours: float | None
    allocated_gpu_hours: float | None
    used_gpu_hours: float | None
    idle_gpu_hours: float | None
    allocated_node_hours: float | None


def user_profiles(history: History, unit: MainUnit | None = None) -> list[UserProfile]:
    """Of the jobs that finished after more than 0 s. Those who left most of the main unit idle come first."""
    jobs, owners = history.table[runtime_seconds(history.table) > 0].reset_index(drop=True), Owners()
    unit = unit or main_unit(jobs)
    tally = Tally.of(jobs, Periods(np.array([-np.inf, np.inf])), owners, Prices())
    profiles = ClassCounts(tally, owners.table()).profiles()
    rows = grouped_rows(tally, "owner", *facet_groups(owners.table(), "user"), np.array([True]), unit)
    rows.sort(key=lambda row: (-(row.hours(unit, "idle") or 0), -(row.hours(unit) or 0)))
    return [
        UserProfile(
            row.name, profiles[row.name], row.jobs, *_hours(row, CORE), *_hours(row, GPU), row.node_hours
        )
        for row in rows
    ]


def _hours(row: UsageRow, unit: MainUnit) -> tuple[float | None, float | None, float | None]:
    measured, idle = row.hours(unit, "measured"), row.hours(unit, "idle")
    return row.hours(unit), None if measured is None or idle is None else measured - idle, idle
