"""The tables of docs/waits.md. Two replays run at a time.

Usage: python benchmarks/waits.py TRACES_FOLDER [accuracy] [later]
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from papers import heading, row
from precedent import each, percent

from jobcast.features.history import History
from jobcast.ingest import read_jobs
from jobcast.models.families import WAIT_FAMILIES, family_named
from jobcast.models.replay import predict_in_order, replay, scored_rows
from jobcast.settings.training import TrainingSettings
from jobcast.targets import WAIT

LOGS = ("hpc2n.swf.gz", "kth.swf.gz", "lonestar6.csv.gz", "gaia.swf.gz")
SMALL_LOGS = LOGS[1:3]
WAITED_SECONDS = 3_600


def accuracy_column(path):
    history, began = History(read_jobs(path)), time.process_time()
    scores = {name: replay(family_named(name)(WAIT), history).scores for name in WAIT_FAMILIES}
    ours = scores["queue_state"]
    return {
        **{f"Accuracy of `{name}`": percent(own["mean_accuracy"]) for name, own in scores.items()},
        **{
            f"On waits over an hour, `{name}`": percent(own["long_wait_accuracy"])
            for name, own in scores.items()
        },
        "Waits at or under p90": percent(ours["p90_coverage"]),
        "The same, in the tenth predicted to wait longest": percent(ours["p90_coverage_longest_tenth"]),
        "Jobs scored": f"{ours['jobs']:,}",
        "CPU seconds": f"{time.process_time() - began:.0f}",
    }


def later_column(path):
    """With the default ingest lag: each job as it becomes eligible, and again if it still waits an hour later."""
    history, lag_seconds = History(read_jobs(path)), TrainingSettings().ingest_lag_seconds
    rows, waits = scored_rows(history, WAIT), history.amounts(WAIT)
    again = rows[waits[rows] > WAITED_SECONDS]
    waited = np.repeat([0.0, WAITED_SECONDS], [len(rows), len(again)])
    rows = np.append(rows, again)
    queries = history.queries(rows, lag_seconds, WAIT)
    queries = replace(queries, as_of=queries.as_of + waited, elapsed_seconds=waited)
    order = np.argsort(queries.as_of, kind="stable")
    queries, left, waited = queries.take(order), (waits[rows] - waited)[order], waited[order]
    submitted, column = np.searchsorted(history.jobs.submit, queries.as_of), {}
    for name in ("last_wait", "queue_state"):
        found, _ = predict_in_order(family_named(name)(WAIT), history, queries, submitted, None, lag_seconds)
        accuracy, covered = WAIT.accuracy(left, found.estimate - waited), left <= found.quantile(0.9) - waited
        for label, own in (
            ("When it becomes eligible", waited == 0),
            ("After an hour of waiting", waited > 0),
        ):
            column[f"{label}, `{name}`"] = f"{percent(accuracy[own].mean())} ({percent(covered[own].mean())})"
    return dict(sorted(column.items(), reverse=True))


def table(title, function, folder, logs):
    columns = list(each(function, [folder / log for log in logs]))
    heading(title, "", *(log.partition(".")[0] for log in logs))
    for label in columns[0]:
        row(label, *(column[label] for column in columns))


if __name__ == "__main__":
    folder, parts = Path(sys.argv[1]), sys.argv[2:] or ["accuracy", "later"]
    if "accuracy" in parts:
        table("Waits, in %", accuracy_column, folder, LOGS)
    if "later" in parts:
        table("Accuracy of the wait that is left (coverage of p90), in %", later_column, folder, SMALL_LOGS)
