"""Expectations in Great Expectations' own terms, and a screen that spares it the values that plainly pass.

The library takes seconds to import, and half a second for each table. The screen can only pass a value:
whether one fails is always for the library to say.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Mask

NOT_NULL = "expect_column_values_to_not_be_null"
BETWEEN = "expect_column_values_to_be_between"
MEDIAN_BETWEEN = "expect_column_median_to_be_between"

# So that rounding cannot make the screen pass what the library would fail.
_MARGIN = 1e-9


@dataclass(frozen=True)
class Expectation:
    """The name of one of the library's expectations, and its arguments."""

    type: str
    column: str
    min_value: float | None = None
    max_value: float | None = None
    mostly: float | None = None

    @property
    def kwargs(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "type" and value is not None}

    def doubtful(self, values: Floats) -> Mask:
        """The values that may be unexpected. An unknown value is within any bounds."""
        if self.type == NOT_NULL:
            return np.isnan(values)
        low = -np.inf if self.min_value is None else self.min_value
        high = np.inf if self.max_value is None else self.max_value
        return (values < low) | (values > high)

    def surely_met(self, values: Floats) -> bool:
        """Of the column as a whole."""
        counted = values if self.type == NOT_NULL else values[~np.isnan(values)]
        if not len(counted):
            return False
        if self.type == MEDIAN_BETWEEN:
            return not self.doubtful(np.median(counted) * np.array([1 - _MARGIN, 1 + _MARGIN])).any()
        share = 1 - float(self.doubtful(counted).mean())
        return share == 1 or share > (self.mostly or 1) + _MARGIN


def validate(name: str, expectations: Sequence[Expectation], table: pd.DataFrame) -> list[Any]:
    """The library's result for each expectation, in order, with the whole list of the rows that fail it."""
    from jobcast.validation.library import run_suite

    return run_suite(name, [(each.type, each.kwargs) for each in expectations], table)
