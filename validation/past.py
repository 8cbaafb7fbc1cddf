"""Holds an ingest's finished jobs to the site's past, which catches faults that no single row shows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from great_expectations.expectations.core.expect_column_median_to_be_between import (
    ExpectColumnMedianToBeBetween,
)
from great_expectations.expectations.core.expect_column_values_to_not_be_null import (
    ExpectColumnValuesToNotBeNull,
)
from great_expectations.expectations.expectation import Expectation

from jobcast.jobs import USAGE_COLUMNS, cores
from jobcast.validation.expectations import validate
from jobcast.validation.report import IngestReport

PAST_INGESTS = 50
FEWEST_JOBS = 20

# Real workloads move a median a hundredfold from one day to the next; a wrong unit moves it by 1,000 or 1,024.
UNIT_FACTOR = 300

_USUALLY_KNOWN, _HARDLY_KNOWN = 0.5, 0.05
_SAMPLE_JOBS = 20_000


class Sample:
    """An even sample of the measures of an ingest's finished jobs, of bounded size."""

    def __init__(self) -> None:
        self.table = pd.DataFrame()
        self._random = np.random.default_rng(0)

    def add(self, rows: pd.DataFrame) -> None:
        """Takes jobs, or a monitor's rows."""
        if "submit" in rows:
            rows = rows[rows["end"] > rows["start"]]
            runtime = rows["end"] - rows["start"]
            measures = rows[["requested_seconds", "requested_memory_bytes", *USAGE_COLUMNS]]
            measures = measures.assign(
                runtime_seconds=runtime, cpu_share=rows["cpu_seconds"] / runtime / cores(rows)
            )
        else:
            measures = rows[[name for name in USAGE_COLUMNS if name in rows]].dropna(how="all")
        # A monitor that has stopped often reports zeros.
        measures = measures.where((measures > 0) & np.isfinite(measures)).set_axis(
            self._random.random(len(measures))
        )
        self.table = pd.concat([self.table, measures]).sort_index()[:_SAMPLE_JOBS]

    def profile(self) -> dict[str, dict[str, Any]]:
        return {
            str(name): {
                "jobs": len(column),
                "known": int(column.count()),
                "median": float(column.median()) if column.count() else None,
            }
            for name, column in self.table.items()
            if len(column)
        }


def compare(sample: Sample, earlier: Sequence[IngestReport], report: IngestReport) -> None:
    """Fills in the report's `profile`, `past` and `warnings`."""
    report.profile = sample.profile()
    report.past = _pooled([past.profile for past in earlier if _same_scale(past, report)])
    same_format = all(past.format == report.format for past in earlier)
    checks: list[tuple[Expectation, str, str]] = []
    for name, now in report.profile.items():
        past = report.past.get(name)
        if past is None or past["known"] < FEWEST_JOBS or now["jobs"] < FEWEST_JOBS:
            continue
        if same_format and past["known"] >= _USUALLY_KNOWN * past["jobs"] and name != "cpu_share":
            shares = (
                f"{now['known'] / now['jobs']:.0%} of these jobs, against {past['known'] / past['jobs']:.0%}"
            )
            checks.append(
                (
                    ExpectColumnValuesToNotBeNull(column=name, mostly=_HARDLY_KNOWN),
                    f"{name} is still recorded",
                    f"{name} has gone missing: it is known and above zero for {shares} in earlier ingests.",
                )
            )
        if now["known"] >= FEWEST_JOBS:
            low, high = past["median"] / UNIT_FACTOR, past["median"] * UNIT_FACTOR
            checks.append(
                (
                    ExpectColumnMedianToBeBetween(column=name, min_value=low, max_value=high),
                    f"{name} has its usual scale",
                    f"{name} may be in the wrong unit: its median is {now['median']:,.4g}, "
                    f"against {past['median']:,.4g} in earlier ingests.",
                )
            )
    if checks:
        results = validate("past", [check[0] for check in checks], sample.table.reset_index(drop=True))
        for (_, says, warning), result in zip(checks, results, strict=True):
            report.count(says, 1, int(not result.success))
            if not result.success:
                report.warnings.append(warning)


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
