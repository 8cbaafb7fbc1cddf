"""How a model that learns from many jobs weighs them, and calibrates its quantiles on some of them."""

import numpy as np
import pandas as pd

from jobcast.jobs import Floats, Rows, Submissions
from jobcast.prediction import LEVELS

# Jobs that are close in time are not independent, so training weighs them in blocks: n jobs of one hour count as
# n ** (1 - BLOCK_DISCOUNT). Whole sweeps, which can last for days, make worse blocks.
BLOCK_DISCOUNT = 0.8
# Calibration starts from this many imagined jobs that the mixture fits perfectly.
CALIBRATION_PRIOR_JOBS = 100


def blocks_of(seconds: int, *batches: Submissions) -> Rows:
    """Numbers the sets of jobs that one user submitted with one request in one stretch of `seconds`."""
    columns = [(jobs.user, jobs.cpus, jobs.requested_seconds, jobs.submit // seconds) for jobs in batches]
    keys = pd.DataFrame(dict(enumerate(map(np.concatenate, zip(*columns, strict=True)))))
    return np.asarray(keys.groupby(list(keys), sort=False, dropna=False).ngroup(), dtype=np.int64)


def thinned(blocks: Rows, count: int, random: np.random.Generator) -> tuple[Rows, Floats]:
    """At most `count` examples, drawn by priority sampling, and the share of training that each gets."""
    shares: Floats = np.bincount(blocks)[blocks].astype(np.float64) ** -BLOCK_DISCOUNT
    if len(shares) <= count:
        return np.arange(len(shares), dtype=np.int64), shares
    priorities = shares / (1 - random.random(len(shares)))
    threshold = np.sort(priorities)[-count - 1]
    kept = np.flatnonzero(priorities > threshold).astype(np.int64)
    return kept, np.maximum(shares[kept], threshold)


def calibrated_levels(needed: Floats, shares: Floats) -> Floats:
    """The levels of a model that each of `LEVELS` of unseen jobs stayed under. Each job `needed` some level."""
    imagined = (np.arange(1_000) + 0.5) / 1_000
    weights = np.append(
        shares / shares.mean(), np.full(len(imagined), CALIBRATION_PRIOR_JOBS / len(imagined))
    )
    levels: Floats = np.quantile(np.append(needed, imagined), LEVELS, weights=weights, method="inverted_cdf")
    # Users rely on the upper levels, and later jobs are harder than held-out ones: those only rise.
    return np.maximum(levels, LEVELS * (LEVELS > 0.5)).clip(imagined[0], imagined[-1])
