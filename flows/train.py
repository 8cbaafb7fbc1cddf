"""Training as a flow, with a task for each contender."""

from collections.abc import Callable
from functools import partial
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.pipeline.training.contest import Contest, Entry, enter
from jobcast.pipeline.training.train import Training, TrainingResult, training_of


@task(name="contender", task_run_name="{name}", cache_policy=NO_CACHE)
def contender_task(name: str, replay: Callable[[], Entry]) -> Entry:
    return replay()


@flow(name="train", flow_run_name="train {site}", validate_parameters=False)
def _train(
    home: str, site: str, on_dask: bool, targets: list[str] | None, models: list[str] | None
) -> TrainingResult:
    with training_of(Home(home), site, targets=targets, models=models) as training:
        return training.run(_fanned_out(training) if on_dask else partial(_in_turn, training))


def train_flow(
    home: str, site: str, targets: list[str] | None = None, models: list[str] | None = None
) -> TrainingResult:
    """With `dask_address` set, the contenders run on that cluster, whose workers need no home or database."""
    address = Home(home).settings.dask_address
    if address is None:
        return _train(home, site, False, targets, models)
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise JobcastError(
            "dask_address needs the dask extra: pip install '.[dask]' in jobcast's folder."
        ) from None
    runner: Any = DaskTaskRunner(address=address)
    return _train.with_options(task_runner=runner)(home, site, True, targets, models)


def _arguments(training: Training, contest: Contest, family: str) -> tuple[Any, ...]:
    # Bound in a function, or Prefect and Dask would each walk through the arguments looking for futures.
    return f"{contest.target}/{family}", partial(enter, contest, family, training.history)


def _in_turn(training: Training, contest: Contest, family: str) -> Entry:
    entry: Entry = contender_task(*_arguments(training, contest, family))
    return entry


def _fanned_out(training: Training) -> Callable[[Contest, str], Entry]:
    futures: dict[tuple[str, str], Any] = {
        (contest.target, family): contender_task.submit(*_arguments(training, contest, family))
        for contest in training.contests
        for family in contest.families
    }
    return lambda contest, family: futures.pop((contest.target, family)).result()
