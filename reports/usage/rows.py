"""Adds a tally up into a row for each group of owners or of periods."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Mask, Rows
from jobcast.main_unit import UNITS, MainUnit
from jobcast.reports.usage.amounts import AMOUNTS
from jobcast.reports.usage.tally import Tally


@dataclass(frozen=True)
class UsageRow:
    """None is unknown. docs/usage.md defines each figure."""

    name: str | None
    jobs: int
    core_hours: float | None
    gpu_hours: float | None
    node_hours: float | None
    memory_gib_hours: float | None
    measured_core_hours: float | None
    idle_core_hours: float | None
    measured_gpu_hours: float | None
    idle_gpu_hours: float | None
    lost_core_hours: float | None
    lost_gpu_hours: float | None
    lost_node_hours: float | None
    failed_core_hours: float | None
    failed_gpu_hours: float | None
    failed_node_hours: float | None
    timeout_core_hours: float | None
    timeout_gpu_hours: float | None
    timeout_node_hours: float | None
    started_jobs: int
    wait_median_seconds: float | None
    wait_mean_seconds: float | None
    wait_p90_seconds: float | None
    energy_kwh: float | None
    energy_measured_share: float | None
    cost: float | None
    idle_cost: float | None
    lost_cost: float | None

    def hours(self, unit: MainUnit, kind: str = "") -> float | None:
        """`kind` may be "measured", "idle", "lost", "failed" or "timeout". Nodes' use is not measured."""
        hours: float | None = getattr(self, f"{kind}_{unit.key}" if kind else unit.key, None)
        return hours

    def idle_share(self, unit: MainUnit) -> float | None:
        """Of the hours that were measured."""
        return ratio(self.hours(unit, "idle"), self.hours(unit, "measured"))

    def measured_share(self, unit: MainUnit) -> float | None:
        return ratio(self.hours(unit, "measured"), self.hours(unit))

    def lost_share(self, unit: MainUnit) -> float | None:
        return ratio(self.hours(unit, "lost"), self.hours(unit))


FIGURES = tuple(field.name for field in fields(UsageRow))[1:]


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def grouped_rows(
    tally: Tally, column: str, groups: Rows, names: Sequence[str | None], opening: Mask, unit: MainUnit
) -> list[UsageRow]:
    """A row for each of the `names`. `groups` gives the group of each value of `column`, "owner" or "period".

    `opening` marks the periods that a row begins with. Jobs that already ran then count, beside those that start.
    """
    sums, count = tally.sums, len(names)
    own = groups[sums[column].to_numpy()]
    table = sums[sums.columns.intersection(list(AMOUNTS))].groupby(own).sum(min_count=1)
    table = table.reindex(index=range(count), columns=list(AMOUNTS)).astype(np.float64)
    started = np.bincount(own, sums["started"], count)
    carried = np.bincount(own, sums["carried"] * opening[sums["period"].to_numpy()], count)
    figures = {str(name): values.to_numpy() for name, values in table.items()}
    for each in UNITS.values():
        if each.key in sums:
            figures[each.key] = np.where(started + carried > 0, figures[each.key], 0)
        figures[f"lost_{each.key}"] = figures[f"failed_{each.key}"] + figures[f"timeout_{each.key}"]
    held = figures[unit.key]
    figures["energy_measured_share"] = figures[f"metered_{unit.key}"] / np.where(held > 0, held, np.nan)
    figures |= _waits(tally.waits, column, groups, count)
    columns = {
        name: np.where(np.isnan(values), np.array(None), values.round(9)).tolist()
        for name, values in figures.items()
    }
    columns |= {
        "jobs": (started + carried).astype(int).tolist(),
        "started_jobs": started.astype(int).tolist(),
    }
    return [UsageRow(*row) for row in zip(names, *(columns[name] for name in FIGURES), strict=True)]


def _waits(waits: pd.DataFrame, column: str, groups: Rows, count: int) -> dict[str, Floats]:
    """One sort orders every group's waits, since floats of 0 or more sort as their bits do."""
    bits = waits["seconds"].to_numpy().view(np.uint32)
    if count == 1:
        ordered, bounds = np.sort(bits), np.array([0, len(bits)])
    else:
        keys = (groups << 32).take(waits[column].to_numpy())
        keys |= bits
        keys.sort()
        ordered, bounds = keys.astype(np.uint32), np.searchsorted(keys, np.arange(count + 1) << 32)
    known, seconds = np.diff(bounds) > 0, ordered.view(np.float32)
    firsts, sizes = bounds[:-1][known], np.diff(bounds)[known]

    def quantile(share: float) -> Floats:
        places = firsts + share * (sizes - 1)
        low, high = (
            seconds[side(places).astype(np.int64)].astype(np.float64) for side in (np.floor, np.ceil)
        )
        return np.asarray(low + (high - low) * (places % 1))

    figures = np.full((3, count), np.nan)
    figures[:, known] = (
        quantile(0.5),
        np.add.reduceat(seconds, firsts, dtype=np.float64) / sizes,
        quantile(0.9),
    )
    return dict(
        zip(("wait_median_seconds", "wait_mean_seconds", "wait_p90_seconds"), figures.round(3), strict=True)
    )


def facet_groups(owners: pd.DataFrame, facet: str) -> tuple[Rows, list[str | None]]:
    """Each owner's group, and the groups' names."""
    groups, names = pd.factorize(owners[facet], sort=True)
    return groups.astype(np.int64), [name or None for name in names.tolist()]
