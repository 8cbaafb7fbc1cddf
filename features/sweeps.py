"""Sweeps. Their jobs tend to succeed or fail together, which `precedent` and the forecasts allow for.

A sweep is a run of siblings (one user's jobs with the same request, and the same name apart from its numbers),
each submitted at most `GAP_SECONDS` after the one before.
"""

import numpy as np
import pandas as pd

from jobcast.features.precedents.traits import SIBLING, labels_of
from jobcast.jobs import Floats, Mask, Rows, Submissions

GAP_SECONDS = 300.0


def sweeps_of(jobs: Submissions) -> Rows:
    """A number for each job's sweep, from 0 in order of first appearance."""
    siblings, submit = labels_of(jobs)[:, SIBLING], jobs.submit
    order = np.lexsort((submit, siblings))
    numbers = np.empty(len(order), dtype=np.int64)
    numbers[order] = begins_sweep(siblings[order], submit[order]).cumsum()
    return np.asarray(pd.factorize(numbers)[0], dtype=np.int64)


def begins_sweep(labels: Rows, submit: Floats) -> Mask:
    """Of jobs that are sorted by label and then by submission, the first of each sweep."""
    begins = np.ones(len(labels), dtype=bool)
    begins[1:] = (labels[1:] != labels[:-1]) | (np.diff(submit) > GAP_SECONDS)
    return begins
