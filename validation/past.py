"""Holds an ingest's finished jobs to the site's past, which catches faults that no single row shows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jobcast.jobs import USAGE_COLUMNS, cores, runtime_seconds
from jobcast.validation import units
from jobcast.validation.expectations import BETWEEN, MEDIAN_BETWEEN, NOT_NULL, Expectation, validate
from jobcast.validation.report import IngestReport

PAST_INGESTS = 50
FEWEST_JOBS = 20
SAMPLE_JOBS = 20_000

_USUALLY_KNOWN, _HARDLY_KNOWN = 0.5, 0.05

# An expectation, what it says, and the warning if it fails.
_Check = tuple[Expectation, str, str]


class Sample:
    """An even sample of the measures of an ingest's finished jobs, of bounded size."""

    def __init__(self) -> None:
        self.table = pd.DataFrame()
        self._random = np.random.default_rng(0)

    def add(self, rows: pd.DataFrame) -> None:
        """Takes jobs, or a monitor's rows."""
        measures = measures_of(rows)
        measures = measures.set_axis(self._random.random(len(measures)))
        if len(self.table) == SAMPLE_JOBS:
            measures = measures[measures.index < self.table.index[-1]]
        self.table = pd.concat([self.table, measures]).sort_index()[:SAMPLE_JOBS]

    def profile(self) -> dict[str, dict[str, Any]]:
        return {
            str(name): {
                "jobs": len(column),
                "known": int(column.count()),
                "median": float(column.median()) if column.count() else None,
            }
            for name, column in self.table.items()
            if len(column) and name not in units.KEY_COLUMNS
        }


def measures_of(rows: pd.DataFrame) -> pd.DataFrame:
    if "submit" not in rows:
        return _above_zero(rows[[name for name in USAGE_COLUMNS if name in rows]].dropna(how="all"))
    rows = rows[rows["end"] > rows["start"]]
    runtime = runtime_seconds(rows)
    measures = rows[["requested_seconds", "requested_memory_bytes", *USAGE_COLUMNS]].assign(
        runtime_seconds=runtime, cpu_share=rows["cpu_seconds"] / runtime / cores(rows)
    )
    return pd.concat([_above_zero(measures), rows[units.KEY_COLUMNS]], axis="columns")


def _above_zero(measures: pd.DataFrame) -> pd.DataFrame:
    """A monitor that has stopped often reports zeros."""
    return measures.where((measures > 0) & np.isfinite(measures))


def compare(
    sample: Sample,
    earlier: Sequence[IngestReport],
    earlier_jobs: Callable[[], pd.DataFrame],
    report: IngestReport,
) -> None:
    """Fills in the report's `profile`, `past` and `warnings`."""
    report.profile = sample.profile()
    report.past = _pooled([past.profile for past in earlier if _same_scale(past, report)])
    names = [
        name
        for name, now in report.profile.items()
        if min(now["jobs"], report.past.get(name, {}).get("known", 0)) >= FEWEST_JOBS
    ]
    same_format = all(past.format == report.format for past in earlier)
    checks = list(_still_recorded(names, report)) if same_format else []
    table = sample.table.reset_index(drop=True)
    names = [name for name in names if report.profile[name]["known"] >= FEWEST_JOBS]
    if "user" not in table:
        checks += [_usual_median(name, report) for name in names]
    elif names:
        for name, change in units.changes(table, measures_of(earlier_jobs()), names).items():
            table[f"{name} by user"] = change.sizes
            checks.append(_usual_for_users(name, change))
    in_doubt = [each for each, _, _ in checks if not each.surely_met(table[each.column].to_numpy(np.float64))]
    results = validate("past", in_doubt, table) if in_doubt else []
    failed = {each for each, result in zip(in_doubt, results, strict=True) if not result.success}
    for expectation, says, warning in checks:
        report.count(says, 1, int(expectation in failed))
        if expectation in failed:
            report.warnings.append(warning)


def _still_recorded(names: list[str], report: IngestReport) -> Iterator[_Check]:
    for name in names:
        now, past = (each[name]["known"] / each[name]["jobs"] for each in (report.profile, report.past))
        if past >= _USUALLY_KNOWN and name != "cpu_share":
            yield (
                Expectation(NOT_NULL, name, mostly=_HARDLY_KNOWN),
                f"{name} is still recorded",
                f"{name} has gone missing: it is known and above zero for {now:.0%} of these jobs, "
                f"against {past:.0%} in earlier ingests.",
            )


def _usual_median(name: str, report: IngestReport) -> _Check:
    """For a monitor's rows, which name no user."""
    now, past = report.profile[name]["median"], report.past[name]["median"]
    low, high = past / units.UNRELATED_FACTOR, past * units.UNRELATED_FACTOR
    return (
        Expectation(MEDIAN_BETWEEN, name, min_value=low, max_value=high),
        f"{name} has its usual scale",
        f"{name} may be in the wrong unit: its median is {now:,.4g}, against {past:,.4g} in earlier ingests.",
    )


def _usual_for_users(name: str, change: units.Change) -> _Check:
    factor, way = (change.typical, "larger") if change.typical >= 1 else (1 / change.typical, "smaller")
    return (
        Expectation(BETWEEN, f"{name} by user", max_value=change.limit, mostly=1 - units.MOST_USERS),
        f"{name} has its usual scale",
        f"{name} may be in the wrong unit: for most users it is about {factor:,.0f} times {way} "
        "than in earlier ingests.",
    )


def _same_scale(past: IngestReport, report: IngestReport) -> bool:
    """Whole jobs compare across formats. A monitor's rows, for a host or a target, compare only with its own."""
    return past.format == report.format or "runtime_seconds" in past.profile.keys() & report.profile.keys()


def _pooled(profiles: Sequence[dict[str, dict[str, Any]]]) -> dict[str, dict[str, Any]]:
    """The median of the ingests' medians, each weighted by its jobs."""
    pooled = {}
    for name in dict.fromkeys(name for profile in profiles for name in profile):
        parts = [profile[name] for profile in profiles if name in profile]
        medians, weights = [part["median"] or 0 for part in parts], [part["known"] for part in parts]
        median = np.quantile(medians, 0.5, weights=weights, method="inverted_cdf") if any(weights) else None
        jobs = sum(part["jobs"] for part in parts)
        pooled[name] = {"jobs": jobs, "known": sum(weights), "median": median and float(median)}
    return pooled
