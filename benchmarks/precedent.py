"""The tables of docs/precedent.md. Each replay has a process of its own, and two run at a time.

Usage: python benchmarks/precedent.py TRACES_FOLDER [runtime] [classes] [usage] [lag] [bound]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from papers import format_classes, heading, replayed, row

from jobcast.features.history import History
from jobcast.ingest import read_jobs
from jobcast.models.baselines import LastTwo
from jobcast.models.precedent.model import Precedent
from jobcast.models.replay import BATCH_JOBS, replay, scored_rows
from jobcast.models.scores import pinball_loss
from jobcast.prediction import REPORTED_LEVELS
from jobcast.recent import SITE_SHARE, kept_rows
from jobcast.scores import relative_accuracy
from jobcast.targets import RUNTIME, TARGETS

LOGS = ("ricc", "hpc2n", "gaia", "sdsc96", "kth")
RUNTIME_LOGS = (*(f"{name}.swf.gz" for name in LOGS), "lonestar6.csv.gz", "helios.csv.gz")
USAGE = {
    "wfcommons.jsonl.gz": ("read_bytes", "write_bytes", "mem_max", "runtime"),
    "theta.csv": ("read_bytes", "write_bytes", "runtime"),
    "sizey-mag.csv.gz": ("read_bytes", "write_bytes", "mem_max", "cpu", "runtime"),
}
LAGS = (0, 300, 3_600)
LAG_HEADINGS = ("no lag", "5 minutes", "1 hour")
BOUNDS = (5_000, 20_000, 50_000, 100_000)
SITE_SHARES = {"The site's latest": 1, "Half and half": SITE_SHARE, "Each user's latest": 0}
STRETCHES, STRETCH_JOBS = 80, 250


def each(function, *arguments):
    with ProcessPoolExecutor(2, max_tasks_per_child=1) as pool:
        yield from pool.map(function, *arguments)


def percent(share):
    return f"{100 * share:.1f}"


def own_quantiles_loss(history, rows, last2, count):
    """The pinball loss of the user's last `count` runtimes, capped at the request; with none, of `last2`."""
    parts = []
    for first in range(0, len(rows), BATCH_JOBS):
        queries = history.queries(rows[first : first + BATCH_JOBS])
        latest = np.sort(history.latest_of_user(queries, RUNTIME, count), axis=1)
        places = np.ceil(np.isfinite(latest).sum(axis=1)[:, None] * list(REPORTED_LEVELS.values())) - 1
        own = np.take_along_axis(latest, places.astype(int), axis=1)
        own = np.where(np.isfinite(own), own, last2[first : first + BATCH_JOBS, None])
        parts.append(np.fmin(own, queries.jobs.requested_seconds[:, None]))
    actual, quantiles = history.amounts(RUNTIME)[rows], np.concatenate(parts).T
    return pinball_loss(actual, quantiles)


def runtime_column(path):
    began = time.perf_counter()
    history = History(read_jobs(path))
    ours = replay(Precedent(RUNTIME), history)
    seconds, peak_kib = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    last2, scores, little = replay(LastTwo(RUNTIME), history), ours.scores, ours.prediction.little_evidence
    own_loss = min(
        own_quantiles_loss(history, ours.rows, last2.prediction.estimate, count) for count in (20, 200)
    )
    accuracy = relative_accuracy(ours.actual, ours.prediction.estimate)
    levels = (0.1, 0.5, 0.9, 0.95, 0.99)
    return {
        "Mean relative accuracy, %": percent(scores["mean_accuracy"]),
        "Mean relative accuracy of `last2`, %": percent(last2.scores["mean_accuracy"]),
        "Mean absolute error of p50, minutes": f"{scores['p50_absolute_error'] / 60:.1f}",
        "Mean absolute error of `last2`, minutes": f"{last2.scores['mean_absolute_error'] / 60:.1f}",
        **{
            f"Coverage of p{100 * at:.0f}, %": percent((ours.actual <= ours.prediction.quantile(at)).mean())
            for at in levels
        },
        "Coverage of p90 within the limit, %": percent(scores["p90_coverage_within_limit"]),
        "Pinball loss, minutes": f"{scores['pinball_loss'] / 60:.1f}",
        "Pinball loss of the user's own quantiles, minutes": f"{own_loss / 60:.1f}",
        "Jobs with `little_evidence`, % (their accuracy)": (
            f"{percent(little.mean())} ({percent(accuracy[little].mean())})"
        ),
        "Jobs": f"{len(history):,}",
        "Time for the replay, s (time spent fitting)": f"{seconds:.0f} ({sum(ours.fit_seconds):.0f})",
        "Peak memory, GB": f"{peak_kib * 1024 / 1e9:.1f}",
    }


def runtime(folder):
    columns = list(each(runtime_column, [folder / name for name in RUNTIME_LOGS]))
    heading("Runtime", "", *(name.split(".")[0] for name in RUNTIME_LOGS))
    for name in columns[0]:
        row(name, *(column[name] for column in columns))


def classes_row(path, name):
    history = History(read_jobs(path))
    return [format_classes(replayed(history, family, TARGETS[name])) for family in ("last2", "precedent")]


def classes(folder):
    heading("Classes on gaia: accuracy, % (AUC, kappa)", "target", "`last2`", "`precedent`")
    names = "cpu_class", "mem_avg_class"
    for name, cells in zip(names, each(partial(classes_row, folder / "gaia.swf.gz"), names), strict=True):
        row(f"`{name}`", *cells)


def under_lag(history, target, lags, rows=None, refit_schedule=None):
    """`precedent` and, in brackets, `last2`."""
    for lag_seconds in lags:
        ours = replay(Precedent(target), history, rows, refit_schedule, lag_seconds)
        last2 = replay(LastTwo(target), history, rows, None, lag_seconds)
        yield f"{percent(ours.scores['mean_accuracy'])} ({percent(last2.scores['mean_accuracy'])})"


def usage_rows(path):
    history, rows = History(read_jobs(path)), []
    for name in USAGE[path.name]:
        lags = LAGS if name.endswith("_bytes") and "wfcommons" in path.name else LAGS[:1]
        cells = [*under_lag(history, TARGETS[name], lags), *[""] * (len(LAGS) - len(lags))]
        rows.append([path.name.split(".")[0], f"`{name}`", *cells])
    return rows


def usage(folder):
    heading("Mean relative accuracy, % (`last2`)", "trace", "target", *LAG_HEADINGS)
    for rows in each(usage_rows, [folder / name for name in USAGE]):
        for cells in rows:
            row(*cells)


def lag_row(path):
    """Only the differences matter here, so it makes three fits and scores about 20,000 evenly spaced jobs."""
    history = History(read_jobs(path))
    rows = scored_rows(history, RUNTIME)
    return list(
        under_lag(
            history, RUNTIME, LAGS, rows[:: len(rows) // 20_000], replace(Precedent.refit_schedule, growth=1)
        )
    )


def lag(folder):
    heading("Runtime under ingest lag: mean relative accuracy, % (`last2`)", "trace", *LAG_HEADINGS)
    for name, cells in zip(LOGS, each(lag_row, [folder / f"{name}.swf.gz" for name in LOGS]), strict=True):
        row(name, *cells)


def bounded(history, rows, most, site_share):
    """What a service holds as the first of `rows` is submitted, and all jobs from there to the last of them."""
    moment, known = history.jobs.submit[rows[0]], slice(0, rows[-1] + 1)
    left = np.where(history.last_moments()[known] < moment, history.last_moments()[known], np.inf)
    stays = np.full(len(history), False)
    stays[known] = kept_rows(history.users()[0][known], left, most, site_share)
    return history.updated(stays, History(history.table[:0]))


def bound_column(path):
    """One network, fitted on the first three quarters of the log, predicts stretches of the last quarter."""
    history, model = History(read_jobs(path)), Precedent(RUNTIME)
    rows = scored_rows(history, RUNTIME)
    rows = rows[rows >= 0.75 * len(history)]
    model.fit(history.examples(RUNTIME, history.jobs.submit[rows[0]], model.refit_schedule.window), history)
    stretches = [part[:STRETCH_JOBS] for part in np.array_split(rows, STRETCHES)]

    def accuracies(history_for):
        estimates = [model.predict(history.queries(own), history_for(own)).estimate for own in stretches]
        return relative_accuracy(history.amounts(RUNTIME)[np.array(stretches)], np.array(estimates))

    whole = accuracies(lambda own: history)
    cells = {("all", ""): percent(whole.mean())}
    for most in BOUNDS:
        for rule, share in SITE_SHARES.items():
            cut = accuracies(partial(bounded, history, most=most, site_share=share))
            changes = 100 * (cut - whole).mean(axis=1)
            cells[f"{most:,}", rule] = f"{changes.mean():+.2f} ({changes.std(ddof=1) / STRETCHES**0.5:.2f})"
    return cells


def bound(folder):
    names = LOGS[:2]
    columns = list(each(bound_column, [folder / f"{name}.swf.gz" for name in names]))
    heading("Mean relative accuracy, %, and its change (standard error)", "Jobs kept", "Rule", *names)
    for key in columns[0]:
        row(*key, *(column[key] for column in columns))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (runtime, classes, usage, lag, bound)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
