"""Adds a tally up into a row for each group of owners or of periods."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import numpy.typing as npt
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
        figures[f"lost_{each.key}"] = figures[f"failed_{each.key}"] + figures[f"timeout_{each.key}"]
    held = figures[unit.key]
    figures["energy_measured_share"] = figures[f"metered_{unit.key}"] / np.where(held > 0, held, np.nan)
    figures |= _waits(groups[tally.starts[column].to_numpy()], tally.starts["wait"].to_numpy(), count)
    columns = {
        name: np.where(np.isnan(values), None, values.round(9)).tolist() for name, values in figures.items()
    }
    columns |= {
        "jobs": (started + carried).astype(int).tolist(),
        "started_jobs": started.astype(int).tolist(),
    }
    return [UsageRow(*row) for row in zip(names, *(columns[name] for name in FIGURES), strict=True)]


def _waits(groups: Rows, waits: npt.NDArray[np.float32], count: int) -> dict[str, Floats]:
    """One sort orders every group's waits, since floats of 0 or more sort as their bits do."""
    if (unknown := np.isnan(waits)).any():
        groups, waits = groups[~unknown], waits[~unknown]
    keys = groups << 32 | np.abs(waits).view(np.int32)
    keys.sort()
    ordered = np.append(keys.astype(np.int32).view(np.float32), np.float32("nan"))
    bounds = np.searchsorted(keys, np.arange(count + 1) << 32)
    sizes = np.diff(bounds)

    def quantile(share: float) -> Floats:
        places = np.where(sizes > 0, bounds[:-1] + share * (sizes - 1), len(keys))
        low, high = (
            ordered[side(places).astype(np.int64)].astype(np.float64) for side in (np.floor, np.ceil)
        )
        values: Floats = low + (high - low) * (places % 1)
        return values.round(3)

    means = np.bincount(groups, waits, count) / np.where(sizes > 0, sizes, np.nan)
    return {
        "wait_median_seconds": quantile(0.5),
        "wait_mean_seconds": means.round(3),
        "wait_p90_seconds": quantile(0.9),
    }


def facet_groups(owners: pd.DataFrame, facet: str) -> tuple[Rows, list[str | None]]:
    """Each owner's group, and the groups' names."""
    groups, names = pd.factorize(owners[facet], sort=True)
    return groups.astype(np.int64), [name or None for name in names.tolist()]
