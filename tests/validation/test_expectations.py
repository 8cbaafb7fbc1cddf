"""The screen against its slow twin, Great Expectations itself."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from jobcast.ingest.batches import typed_rows
from jobcast.validation import suites
from jobcast.validation.expectations import BETWEEN, MEDIAN_BETWEEN, NOT_NULL, Expectation, validate
from jobcast.validation.report import IngestReport
from support.inputs import T0, table_csv


def near(bounds):
    """Each bound, the floats on both sides of it, and the values that comparisons get wrong."""
    edges = np.array([bound for bound in bounds if bound is not None], dtype=float)
    around = [*edges, *np.nextafter(edges, -np.inf), *np.nextafter(edges, np.inf)]
    return [*around, np.nan, np.inf, -np.inf, -0.0, 1.0]


def test_the_screen_doubts_exactly_the_values_that_the_library_fails():
    random = np.random.default_rng(0)
    rules = {rule.bounds: rule for suite in suites.SUITES.values() for rule in suite}.values()
    table = pd.DataFrame({rule.says: random.choice(near(rule.bounds or ()), 200) for rule in rules})
    expectations = [rule.expectation() for rule in rules]
    for expectation, result in zip(expectations, validate("test", expectations, table), strict=True):
        doubted = np.flatnonzero(expectation.doubtful(table[expectation.column].to_numpy()))
        assert len(doubted)
        assert doubted.tolist() == result.result["unexpected_index_list"]


def test_a_column_that_the_screen_passes_meets_the_library_too():
    random, expectations, columns = np.random.default_rng(1), [], {}
    for number in range(10):
        values = random.choice([np.nan, 0.5, 1, 2, 3], 10, p=random.dirichlet(np.ones(5)))
        values[0] = 2
        columns[name := f"column {number}"] = values
        expectations += [
            Expectation(NOT_NULL, name, mostly=0.7),
            Expectation(BETWEEN, name, max_value=1, mostly=0.4),
            Expectation(MEDIAN_BETWEEN, name, 1, 2.2),
        ]
    met = [result.success for result in validate("test", expectations, pd.DataFrame(columns))]
    sure = [each.surely_met(columns[each.column]) for each in expectations]
    assert {(True, True), (False, False)} <= set(zip(sure, met, strict=True))
    assert all(np.array(met)[sure])


def test_the_library_checks_what_the_screen_passed_in_a_large_ingest(monkeypatch):
    monkeypatch.setattr(suites, "CONFIRMED_ROWS", 3)
    monkeypatch.setattr(Expectation, "doubtful", lambda _, values: np.zeros(len(values), dtype=bool))
    validator = suites.Validator(IngestReport("file"))
    for cpus in (1, -1, 2):
        validator.faults("jobs", typed_rows("jobs", [{"job_id": "1", "submit": T0, "cpus": cpus}]))
    with pytest.raises(RuntimeError, match="cpus is from 0"):
        validator.confirm()


@pytest.mark.stack
def test_a_small_clean_ingest_imports_no_slow_library(home, tmp_path):
    path = tmp_path / "jobs.csv"
    path.write_text(
        table_csv(*({"job_id": n, "submit": T0, "start": T0, "end": T0 + 60 + n} for n in range(100)))
    )
    command = [sys.executable, "-X", "importtime", "-m", "jobcast.cli", "ingest", path, "--site", "s"]
    subprocess.run(command, check=True, capture_output=True)
    imported = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert "jobcast.validation.suites" in imported
    for library in ("great_expectations", "alembic", "h5py", "numba", "mlflow"):
        assert f" {library}\n" not in imported
