"""Who uses what: Evalix's user profiles, consumption by job class, and allocation against use over time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jobcast.features.fields import job_classes
from jobcast.features.history import History
from jobcast.jobs import Floats, cores
from jobcast.targets import RUNTIME, TARGETS

RESOURCES = {
    "CPU": ("cpu_class",),
    "memory": ("mem_avg_class", "mem_max_class"),
    "IO": ("read_class", "write_class"),
}
# A mean class that rounds to 3 or 4 is intensive; a user who never passes class 2 uses little.
INTENSIVE_MEAN_CLASS = 2.5
LOW_CLASS = 2


@dataclass(frozen=True)
class UserProfile:
    """Used and idle core-hours are of the jobs whose CPU time was measured, and None if there are none."""

    user: str | None
    profile: str
    jobs: int
    allocated_core_hours: float
    used_core_hours: float | None
    idle_core_hours: float | None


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


def user_profiles(history: History) -> list[UserProfile]:
    """Those who leave most idle come first. Interactive jobs count in the hours, but not in the profile."""

    def total(hours: "pd.Series[float]") -> float | None:
        return float(hours.sum()) if hours.notna().any() else None

    profiles = [
        UserProfile(
            str(user) or None,
            _profile(jobs[jobs["job_class"] != "interactive"]),
            len(jobs),
            float(jobs["allocated"].sum()),
            total(jobs["used"]),
            total(jobs["idle"]),
        )
        for user, jobs in consumption(history).groupby("user")
    ]
    return sorted(profiles, key=lambda own: (-(own.idle_core_hours or 0), -own.allocated_core_hours))


def _profile(jobs: pd.DataFrame) -> str:
    if jobs.empty:
        return "interactive only"
    classes = {}
    for resource, targets in RESOURCES.items():
        known = [
            TARGETS[name].classes(jobs[name].dropna().to_numpy())
            for name in targets
            if jobs[name].notna().any()
        ]
        if known:
            # Peak memory stands in only where the mean is unknown; reading or writing much is each enough.
            classes[resource] = known[:1] if resource == "memory" else known
    if not classes:
        return "not measured"
    intensive = [name for name, found in classes.items() if max(map(np.mean, found)) >= INTENSIVE_MEAN_CLASS]
    if intensive:
        return f"{', '.join(intensive[:-1])} and {intensive[-1]} intensive".removeprefix(" and ")
    is_low = all(each.max() <= LOW_CLASS for found in classes.values() for each in found)
    return "low usage" if is_low else "medium or mixed"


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
