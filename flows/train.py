"""Training as a flow, with a task for each contender and each decision."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.flows.reporting import RunLog, run_log, step
from jobcast.home import Home
from jobcast.pipeline.training.contest import Contest, Entry, enter
from jobcast.pipeline.training.judging import Decision
from jobcast.pipeline.training.runs import longest_seconds
from jobcast.pipeline.training.train import Entrant, Training, TrainingResult, training_of
from jobcast.targets import TARGETS, WAIT
from jobcast.units import format_duration


@task(name="contender", task_run_name="{name}", cache_policy=NO_CACHE)
def contender_task(name: str, replay: Callable[[], Entry]) -> Entry:
    return replay()


@flow(name="train", flow_run_name="train {site}", validate_parameters=False)
def _train(
    home: str,
    site: str,
    on_dask: bool,
    targets: list[str] | None,
    models: list[str] | None,
    retrain_hours: float | None = None,
) -> TrainingResult:
    with (
        run_log("training", site) as log,
        training_of(
            Home(home), site, targets=targets, models=models, retrain_hours=retrain_hours
        ) as training,
    ):
        _log_plan(log, training)
        entrant = _fanned_out(training) if on_dask else partial(_in_turn, training)
        for contest in training.contests:
            outcome = training.attempt(contest, entrant, step)
            if isinstance(outcome, Decision):
                log.info(_summary(training, contest, outcome))
            else:
                log.error(f"{contest.target}: {outcome}.")
        return training.result()


def train_flow(
    home: str,
    site: str,
    targets: list[str] | None = None,
    models: list[str] | None = None,
    retrain_hours: float | None = None,
) -> TrainingResult:
    """With `dask_address` set, the contenders run on that cluster, whose workers need no home or database."""
    address = Home(home).settings.dask_address
    if address is None:
        return _train(home, site, False, targets, models, retrain_hours)
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise JobcastError(
            "dask_address needs the dask extra: pip install '.[dask]' in jobcast's folder."
        ) from None
    runner: Any = DaskTaskRunner(address=address)
    return _train.with_options(task_runner=runner)(home, site, True, targets, models, retrain_hours)


def _log_plan(log: RunLog, training: Training) -> None:
    targets = ", ".join(contest.target for contest in training.contests)
    log.info(f"Training {targets} on {len(training.history):,} of the site's {training.jobs:,} jobs.")
    log.info(*(f"{name} is not trained: it {reason}." for name, reason in training.left_out.items()))
    log.warning(*(f"{each.target}: {each.warning}." for each in training.contests if each.warning))


def _summary(training: Training, contest: Contest, decision: Decision) -> str:
    history, target = training.history, TARGETS[contest.target]
    submit, longest = history.jobs.submit[contest.rows], longest_seconds(history, target, contest.rows)
    champion = f"{decision.family} v{decision.version}" if decision.family else "no model"
    return (
        f"{decision.target}: {champion} {'is promoted' if decision.promoted else 'stays'}: {decision.reason}. "
        f"The holdout has {len(submit):,} jobs from {format_duration(submit[-1] - submit[0])}, "
        f"and the longest {'waited' if target is WAIT else 'ran'} for {format_duration(longest)}."
    )


def _in_turn(training: Training, contest: Contest, family: str) -> Entry:
    # Bound in a function, or Prefect and Dask would each walk through the arguments looking for futures.
    entry: Entry = contender_task(
        f"{contest.target}/{family}", partial(enter, contest, family, training.history)
    )
    return entry


def _on_a_worker(contest: Contest, family: str, jobs: pd.DataFrame) -> Entry:
    """A history's indexes are good only in the process that built them."""
    return enter(contest, family, History(jobs))


def _fanned_out(training: Training) -> Entrant:
    """A target at a time, since each task carries a copy of the jobs, and one that kills a worker must not take
    other targets' tasks with it.
    """
    futures: dict[tuple[str, str], Any] = {}

    def entrant(contest: Contest, family: str) -> Entry:
        if (contest.target, family) not in futures:
            for each in contest.families:
                futures[contest.target, each] = contender_task.submit(
                    f"{contest.target}/{each}", partial(_on_a_worker, contest, each, training.history.table)
                )
        entry: Entry = futures.pop((contest.target, family)).result()
        return entry

    return entrant
