"""Runs Great Expectations on a table in memory."""

import logging
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.expectation import Expectation

_one_at_a_time = threading.Lock()


@cache
def _batch_definition() -> Any:
    logging.getLogger("great_expectations").setLevel(logging.WARNING)
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("ingest").add_dataframe_asset("rows")
    return asset.add_batch_definition_whole_dataframe("batch")


def validate(name: str, expectations: Sequence[Expectation], table: pd.DataFrame) -> list[Any]:
    """Each expectation's result, in order, with the whole list of the rows that fail it."""
    with _one_at_a_time:
        batch = _batch_definition().get_batch(batch_parameters={"dataframe": table})
        for place, expectation in enumerate(expectations):
            expectation.meta = {"place": place}
        detail = {"result_format": "COMPLETE", "return_unexpected_index_query": False}
        outcome = batch.validate(gx.ExpectationSuite(name, list(expectations)), result_format=detail)
    results = sorted(outcome.results, key=lambda result: result.expectation_config.meta["place"])
    for result in results:
        # An expectation that raises comes back as a failure with no rows, which would pass every row.
        if not result.success and not result.result:
            raise RuntimeError(f"Great Expectations could not run a check: {result.exception_info}")
    return results
