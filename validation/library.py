"""Runs Great Expectations on a table in memory. Importing it takes seconds."""

import logging
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

_one_at_a_time = threading.Lock()


@cache
def _batch_definition() -> Any:
    logging.getLogger("great_expectations").setLevel(logging.WARNING)
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("ingest").add_dataframe_asset("rows")
    return asset.add_batch_definition_whole_dataframe("batch")


def run_suite(
    name: str, expectations: Sequence[tuple[str, dict[str, Any]]], table: pd.DataFrame
) -> list[Any]:
    """Takes each expectation's type and arguments, and returns their results in the same order."""
    with _one_at_a_time:
        batch = _batch_definition().get_batch(batch_parameters={"dataframe": table})
        suite = [
            ExpectationConfiguration(*each, meta={"place": place}).to_domain_obj()
            for place, each in enumerate(expectations)
        ]
        detail = {"result_format": "COMPLETE", "return_unexpected_index_query": False}
        outcome = batch.validate(gx.ExpectationSuite(name, suite), result_format=detail)
    results = sorted(outcome.results, key=lambda result: result.expectation_config.meta["place"])
    for result in results:
        # An expectation that raises comes back as a failure with no rows, which would pass every row.
        if not result.success and not result.result:
            raise RuntimeError(f"Great Expectations could not run a check: {result.exception_info}")
    return results
