"""The two papers' tables beside ours, and the baselines on every trace.

Usage: python benchmarks/papers.py TRACES_FOLDER [baselines] [evalix] [forest] [networks] [generated] [speed]
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from jobcast.features.history import Examples, History
from jobcast.features.scripts import EMBEDDINGS
from jobcast.ingest import read_jobs
from jobcast.models.contract import RefitSchedule
from jobcast.models.families import NETWORKS, family_named
from jobcast.models.replay import replay
from jobcast.models.scores import confusion_matrix, score
from jobcast.pipeline.demo.generate import generate_site
from jobcast.prediction import Prediction
from jobcast.targets import RUNTIME, TARGETS

PAPER_RHYTHM = RefitSchedule(every=100, window=500)
# Evalix's Table 4: 10-fold accuracy, then AUC and kappa on its test data.
EVALIX = {
    "cpu_class": ("gaia.swf.gz", "79.4 (0.76, 0.61)"),
    "mem_avg_class": ("gaia.swf.gz", "83.4 (0.81, 0.73)"),
    "mem_max_class": ("sizey-mag.csv.gz", "88.3 (0.78, 0.69)"),
    "read_class": ("sizey-mag.csv.gz", "87.0 (0.71, 0.53)"),
    "write_class": ("sizey-mag.csv.gz", "71.3 (0.78, 0.58)"),
}


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(title, *cells):
    print(f"\n{title}\n")
    row(*cells)
    row(*["---"] * len(cells))


def replayed(history, family, target=RUNTIME, options=None, refit_schedule=None):
    return replay(family_named(family)(target, 0, options), history, refit_schedule=refit_schedule).scores


def format_classes(scores):
    return f"{100 * scores['accuracy']:.1f} ({scores['auc']:.2f}, {scores['kappa']:.2f})"


def format_runtime(scores):
    return f"{100 * scores['mean_accuracy']:.1f} ({scores['mean_absolute_error'] / 60:.1f})"


def baselines(folder):
    heading("Runtime: mean relative accuracy, % (mean absolute error, minutes)", "trace", "request", "last2")
    for name in "gaia", "sdsc96", "kth", "hpc2n", "ricc":
        history = History(read_jobs(folder / f"{name}.swf.gz"))
        row(name, *(format_runtime(replayed(history, family)) for family in ("request", "last2")))


def all_that_ran(history, target):
    """The paper's classes: a job that was not measured counts as class 1."""
    rows = history.finished(RUNTIME)[0]
    amounts = np.nan_to_num(history.amounts(target)[rows])
    return Examples(history.queries(rows), amounts, history.end[rows], history.state[rows])


def ten_folds(history, target):
    examples = all_that_ran(history, target)
    folds = np.random.default_rng(0).permutation(len(examples)) % 10
    actual, predictions = [], []
    for fold in range(10):
        model = family_named("svm")(target, 0, {"recent_jobs": 0})
        model.fit(examples.take(folds != fold), history)
        held_out = examples.take(folds == fold)
        actual.append(target.truth(held_out.amounts))
        predictions.append(model.predict(held_out.queries, history))
    return np.concatenate(actual), Prediction.join(predictions)


def evalix(folder):
    columns = "the paper", "10 random folds", "in time order, one level", "in time order, two levels", "last2"
    heading("Evalix: accuracy, % (AUC, kappa)", "target", "data", *columns)
    matrices = {}
    for name, (file, paper) in EVALIX.items():
        history, target = History(read_jobs(folder / file)), TARGETS[name]
        actual, prediction = ten_folds(history, target)
        matrices[name] = confusion_matrix(actual, prediction.estimate)
        ours = [score(target, actual, prediction), replayed(history, "svm", target, {"recent_jobs": 0})]
        ours += [replayed(history, family, target) for family in ("svm", "last2")]
        row(name, file.split(".")[0], paper, *map(format_classes, ours))
    heading(
        "The folds' confusion matrices: jobs predicted as 1, 2, 3, 4",
        "target",
        *(f"actual {n}" for n in "1234"),
    )
    for name, matrix in matrices.items():
        row(name, *(", ".join(f"{count:.0f}" for count in counts) for counts in matrix))


def forest(folder):
    history = History(read_jobs(folder / "sdsc96.swf.gz"))
    heading(
        "PRIONN's Table 1 (the paper: 76.69 minutes)", "forest", "accuracy, % (mean absolute error, minutes)"
    )
    row("on seconds", format_runtime(replayed(history, "rf", options={"logarithms": False})))
    row("on logarithms, the default", format_runtime(replayed(history, "rf")))


def compare_networks(title, history, rhythms):
    targets = [TARGETS[name] for name in ("runtime", "read_bytes", "write_bytes")]
    heading(
        f"{title}: mean relative accuracy, %", "model", "refit every", *(target.label for target in targets)
    )
    entries = [("last2", None, None), ("rf", None, PAPER_RHYTHM)]
    entries += [("cnn2d", name, PAPER_RHYTHM) for name in EMBEDDINGS]
    entries += [(name, "word2vec", PAPER_RHYTHM) for name in NETWORKS[1:]]
    entries += [(name, "word2vec", replace(PAPER_RHYTHM, every=every)) for name, every in rhythms]
    for family, embedding, refit_schedule in entries:
        scores = [
            replayed(history, family, t, embedding and {"embedding": embedding}, refit_schedule)
            for t in targets
        ]
        label = f"{family}, {embedding}" if embedding else family
        row(
            label,
            refit_schedule.every if refit_schedule else "",
            *(f"{100 * own['mean_accuracy']:.1f}" for own in scores),
        )


def networks(folder):
    default = [("cnn2d", family_named("cnn2d").refit_schedule.every)]
    compare_networks("wfcommons", History(read_jobs(folder / "wfcommons.jsonl.gz")), default)


def generated(_):
    compare_networks("A generated site of 1,500 jobs", History(generate_site(jobs=1_500)), [])


def speed(folder):
    heading("Speed", "what", "time")
    history, target = History(read_jobs(folder / "gaia.swf.gz")), TARGETS["cpu_class"]
    model, began = family_named("svm")(target), time.perf_counter()
    model.fit(all_that_ran(history, target), history)
    row("svm: one fit on all of gaia", f"{time.perf_counter() - began:.1f} s")
    history = History(read_jobs(folder / "wfcommons.jsonl.gz"))
    for family in NETWORKS:
        model, fits = family_named(family)(RUNTIME), []
        for moment in history.end[600], history.end[1200]:
            began = time.perf_counter()
            model.fit(history.examples(RUNTIME, moment, 500), history)
            fits.append(time.perf_counter() - began)
        calls = []
        for job in range(1300, 1600):
            queries, began = history.queries(np.array([job])), time.perf_counter()
            model.predict(queries, history)
            calls.append(time.perf_counter() - began)
        row(f"{family}: a retraining on 500 new scripts", f"{fits[1]:.1f} s")
        row(f"{family}: one prediction, median", f"{1000 * np.median(calls):.1f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (baselines, evalix, forest, networks, generated, speed)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
