"""Who uses what: Evalix's user profiles, consumption by job class, and allocation against use over time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jobcast.features.fields import job_classes
from jobcast.features.history import History
from jobcast.jobs import Floats, cores, runtime_seconds
from jobcast.main_unit import CORE, GPU, MainUnit, main_unit
from jobcast.reports.usage.periods import Periods
from jobcast.reports.usage.profiles import ClassCounts
from jobcast.reports.usage.rows import UsageRow, facet_groups, grouped_rows
from jobcast.reports.usage.tally import Owners, Tally
from jobcast.settings.prices import Prices
from jobcast.targets import RUNTIME, TARGETS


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


def consumption(history: History) -> pd.DataFrame:
    """A row for each job that ran: its user, job class, core-hours, and the amounts behind the class targets."""
    runtime = history.amounts(RUNTIME)
    columns = {
        "user": history.jobs.user,
        "job_class": job_classes(history.jobs),
        "allocated": runtime * cores(history.table) / 3600,
    }
    columns |= {name: history.amounts(target) for name, target in TARGETS.items() if target.is_class}
    table = pd.DataFrame(columns)[np.isfinite(runtime)]
    used = table["allocated"] * table["cpu_class"]
    return table.assign(used=used, idle=(table["allocated"] - used).clip(lower=0))


def cores_over_time(history: History, periods: int = 200) -> pd.DataFrame:
    """The mean cores that were allocated, allocated to measured jobs, and busy, in equal periods of the log."""
    ran = np.isfinite(history.amounts(RUNTIME))
    start, end = history.start[ran], history.end[ran]
    # A suspended job holds no cores, and the log does not say when it was suspended.
    held = np.nan_to_num(cores(history.table)[ran]) * (history.amounts(RUNTIME)[ran] / (end - start))
    busy = history.amounts(TARGETS["cpu"])[ran]
    edges = np.linspace(start.min(), end.max(), periods + 1)
    order = np.argsort(np.concatenate([start, end]))
    moments = np.concatenate([start, end])[order]

    def mean_level(weights: Floats) -> Floats:
        level = np.concatenate([weights, -weights])[order].cumsum()
        area = np.append(0, (level[:-1] * np.diff(moments)).cumsum())
        return np.asarray(np.diff(np.interp(edges, moments, area)) / np.diff(edges))

    levels = {"allocated": held, "measured": held * np.isfinite(busy), "used": held * np.nan_to_num(busy)}
    return pd.DataFrame(
        {"moment": edges[:-1]} | {name: mean_level(weights) for name, weights in levels.items()}
    )
