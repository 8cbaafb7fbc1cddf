"""The rules that each row must meet, a suite for each kind of source.

They catch what cannot be true. What is merely odd passes: a job a little over its limit, one with no user,
one that never started, one that used more CPU time than its cores allow.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jobcast.ingest import limits
from jobcast.ingest.batches import RATE_COLUMNS, Kind
from jobcast.jobs import GPU_SHARE_COLUMNS, TIME_COLUMNS, USAGE_COLUMNS, Floats
from jobcast.validation.expectations import BETWEEN, NOT_NULL, Expectation, validate
from jobcast.validation.report import READABLE, IngestReport

# From this many rows on, the seconds that Great Expectations takes to start are a small part of an ingest.
CONFIRMED_ROWS = 10_000

_YEAR_2100 = 4_102_444_800
_CLOCK_SKEW_SECONDS = 5
_LONGEST_RUN_SECONDS = 10 * 365 * 86400


@dataclass(frozen=True)
class Rule:
    """With no bounds the value must be known. With bounds it must be within them, or unknown."""

    says: str
    fault: str
    measure: Callable[[pd.DataFrame], "pd.Series[Any]"]
    bounds: tuple[float | None, float | None] | None = None

    def expectation(self) -> Expectation:
        if self.bounds is None:
            return Expectation(NOT_NULL, self.says)
        return Expectation(BETWEEN, self.says, *self.bounds)


def _one_if_known(column: "pd.Series[Any]") -> "pd.Series[float]":
    return pd.Series(np.where(column.isna(), np.nan, 1.0))


def _present(name: str, label: str | None = None) -> Rule:
    label = label or name
    return Rule(f"{label} is given", f"{label} is missing", lambda rows: _one_if_known(rows[name]))


def _amount(name: str, most: float) -> Rule:
    return Rule(
        f"{name} is from 0 to {most:.0e}",
        f"{name} is negative or impossibly large",
        lambda rows: rows[name],
        (0, most),
    )


def _share(name: str) -> Rule:
    fault = f"{name} is not between 0 and 1 (for percentages, give --map {name}=COLUMN:percent)"
    return Rule(f"{name} is from 0 to 1", fault, lambda rows: rows[name], (0, 1))


def _time(name: str) -> Rule:
    says, fault = f"{name} is from 1970 to 2100", f"{name} is not between 1970 and 2100"
    return Rule(says, fault, lambda rows: rows[name], (0, _YEAR_2100))


def _order(earlier: str, later: str, slack: float) -> Rule:
    says, fault = f"{later} is not before {earlier}", f"{later} is before {earlier}"
    return Rule(says, fault, lambda rows: rows[later] - rows[earlier], (-slack, None))


def _length(name: str, most: int) -> Rule:
    says, fault = (
        f"{name} has at most {most:,} characters",
        f"{name} is longer than the limit of {most:,} characters",
    )
    return Rule(says, fault, lambda rows: rows[name].str.len(), (None, most))


_USAGE = [_share(name) if name in GPU_SHARE_COLUMNS else _amount(name, 1e21) for name in USAGE_COLUMNS]
_MONITORED = [
    _present("monitor_id", "the job's id"),
    _length("monitor_id", 256),
    _present("moment", "the time"),
]
_SCRIPT = _length("script", limits.SCRIPT_CHARACTERS)

SUITES: dict[Kind, list[Rule]] = {
    "jobs": [
        _present("job_id"),
        _present("submit"),
        *(_length(name, 256) for name in ("job_id", "raw_id", "array_id")),
        *map(_time, TIME_COLUMNS),
        _order("submit", "start", _CLOCK_SKEW_SECONDS),
        _order("start", "end", 0),
        _order("submit", "end", _CLOCK_SKEW_SECONDS),
        Rule(
            "a job runs for at most 10 years",
            "the job ran for more than 10 years",
            lambda rows: rows["end"] - rows["start"],
            (None, _LONGEST_RUN_SECONDS),
        ),
        *(_amount(name, 1e9) for name in ("nodes", "cpus", "gpus", "allocated_cpus")),
        *(_amount(name, 1e12) for name in ("requested_seconds", "suspended_seconds")),
        # Infinity says that a job has no limit.
        Rule(
            "limit_seconds is not negative",
            "limit_seconds is negative",
            lambda rows: rows["limit_seconds"],
            (0, None),
        ),
        _amount("requested_memory_bytes", 1e21),
        *_USAGE,
        _SCRIPT,
    ],
    "usage": [*_MONITORED, _time("moment"), *_USAGE],
    "lustre": [*_MONITORED, _time("taken_at"), _amount("read_bytes", 1e21), _amount("write_bytes", 1e21)],
    "scripts": [*_MONITORED, _present("script"), _SCRIPT],
    "traffic": [_present("time"), _time("time"), *(_amount(name, 1e15) for name in RATE_COLUMNS)],
}


class Validator:
    """Checks the batches of one ingest, and counts in its report. Call `confirm` after the last."""

    def __init__(self, report: IngestReport) -> None:
        self._report, self._rows = report, 0
        self._extremes: dict[Expectation, tuple[float, float]] = {}

    def faults(self, kind: Kind, rows: pd.DataFrame) -> "pd.Series[str]":
        """Why each row is bad, or NaN: the reader's own reason, or else the first rule that it breaks."""
        reasons = rows["fault"].to_numpy(dtype=object, copy=True)
        readable = np.flatnonzero(rows["fault"].isna())
        self._report.count(READABLE, len(rows), len(rows) - len(readable))
        self._rows += len(rows)
        in_doubt, doubtful = {}, np.zeros(len(readable), dtype=bool)
        for rule in SUITES[kind]:
            values = rule.measure(rows).to_numpy(dtype=np.float64)[readable]
            if checked := len(values) - (int(np.isnan(values).sum()) if rule.bounds else 0):
                self._report.count(rule.says, checked, 0)
                unsure = rule.expectation().doubtful(values)
                self._keep_extremes(rule, values[~unsure])
                if unsure.any():
                    in_doubt[rule], doubtful = values, doubtful | unsure
        if in_doubt:
            table = pd.DataFrame({rule.says: values for rule, values in in_doubt.items()}, readable)[doubtful]
            results = validate(kind, [rule.expectation() for rule in in_doubt], table)
            for rule, result in zip(in_doubt, results, strict=True):
                failed = np.array(result.result.get("unexpected_index_list") or [], dtype=np.int64)
                self._report.count(rule.says, 0, len(failed))
                reasons[failed[np.asarray(pd.isna(reasons[failed]))]] = rule.fault
        return pd.Series(reasons, index=rows.index, dtype="str")

    def _keep_extremes(self, rule: Rule, passed: Floats) -> None:
        values = np.append(passed, self._extremes.get(rule.expectation(), ()))
        values = values[~np.isnan(values)] if rule.bounds else values
        if len(values):
            self._extremes[rule.expectation()] = values.min(), values.max()

    def confirm(self) -> None:
        """Has Great Expectations check what the screen passed: a range holds if the least and the most are in it."""
        if self._rows < CONFIRMED_ROWS or not self._extremes:
            return
        table = pd.DataFrame({expectation.column: ends for expectation, ends in self._extremes.items()})
        results = validate("extremes", list(self._extremes), table)
        for expectation, result in zip(self._extremes, results, strict=True):
            if not result.success:
                raise RuntimeError(f"Great Expectations fails a row that was passed: {expectation.column}")
