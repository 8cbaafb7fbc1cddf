"""Expectation suites: which rows pass, and why the others do not."""
