"""What a forecast asks the service about the queued jobs."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import numpy.typing as npt
import pandas as pd

from jobcast.client.jobcast_client import ServiceError
from jobcast.features.history import History, Queries
from jobcast.forecasting.draws import QueuePredictions
from jobcast.forecasting.limits import as_asked, within_lowered_limits
from jobcast.forecasting.snapshot import Situation
from jobcast.forecasting.starts import Waits, eligible_rows
from jobcast.jobs import Floats, Submissions, column_array, eligible_times, with_values_in_force
from jobcast.models.baselines import LastTwo
from jobcast.outcomes import OUTCOMES
from jobcast.pipeline.asking import Answer, Asker, cut_note
from jobcast.prediction import LEVELS, Prediction
from jobcast.remarks import Remark
from jobcast.targets import TARGETS, WAIT, Target

# A forecast is due every hour. It gives the model of waits this long, and then does without it.
MOST_SECONDS_FOR_WAITS = 600
MOST_JOBS_WITH_OUTCOMES = 5_000


class Questions:
    """It records which `models` answer, and has `notes` if the waits could not be had.

    Its `remarks` are on the jobs that the service did not take as they are.
    """

    def __init__(self, asker: Asker) -> None:
        self._asker = asker
        self.models: dict[str, str] = {}
        self.notes: list[str] = []
        self.remarks: list[Remark] = []
        self._families: dict[str, str] = {}

    def predictions(self, now: Situation, targets: Sequence[str]) -> QueuePredictions:
        if now.queue.empty:  # A service that is down must be noticed all the same.
            self._asking(targets).blank()
        asked = as_asked(now.queue, now.moment)
        elapsed = column_array(asked, "elapsed_seconds")
        whole = self._whole(asked.drop(columns="elapsed_seconds"), elapsed, targets)
        whole |= {name: _untrained(now, TARGETS[name]) for name in targets[1:] if name not in whole}
        running = self._ask(asked[elapsed > 0], self._asking(["runtime"]))
        return within_lowered_limits(
            QueuePredictions.of(whole, running["runtime"], elapsed), now.queue, now.moment
        )

    def waits(self, now: Situation) -> Waits | None:
        """None if no job is eligible, or if the site has no `wait` champion that answers in time."""
        # Scripts are most of a request, and say nothing of a wait.
        jobs = with_values_in_force(now.queue.take(eligible_rows(now.queue, now.moment))).drop(
            columns="script"
        )
        asker = replace(self._asking([WAIT.name]), deadline=time.monotonic() + MOST_SECONDS_FOR_WAITS)
        try:
            if jobs.empty or WAIT.name not in asker.blank():
                return None
            prediction = self._ask(jobs, asker).get(WAIT.name)
        except ServiceError as error:
            self.notes.append(f"The starts are only simulated, since the model of waits failed. {error}")
            return None
        return Waits(self._families[WAIT.name], eligible_times(jobs), prediction) if prediction else None

    def _whole(self, jobs: pd.DataFrame, elapsed: Floats, targets: Sequence[str]) -> dict[str, Prediction]:
        """Outcomes are bulky, so only the running jobs and the head of a long queue get them."""
        if len(targets) == 1 or len(jobs) <= MOST_JOBS_WITH_OUTCOMES:
            return self._ask(jobs, self._asking(targets, outcomes=len(targets) > 1))
        order = np.argsort(elapsed == 0, kind="stable")
        head = self._ask(jobs.take(order[:MOST_JOBS_WITH_OUTCOMES]), self._asking(targets, outcomes=True))
        tail = self._ask(jobs.take(order[MOST_JOBS_WITH_OUTCOMES:]), self._asking(targets))
        whole = {}
        for target in head.keys() & tail.keys():
            joined, outcomes = Prediction.join([head[target], tail[target]]), head[target].outcomes
            if outcomes is not None:
                outcomes = np.pad(outcomes, ((0, len(tail[target])), (0, 0), (0, 0)))
            whole[target] = replace(joined, outcomes=outcomes).take(np.argsort(order))
        return whole

    def _asking(self, targets: Sequence[str], outcomes: bool = False) -> Asker:
        options = {"targets": targets, "outcomes": outcomes}
        return replace(self._asker, options={**self._asker.options, **options})

    def _ask(self, jobs: pd.DataFrame, asker: Asker) -> dict[str, Prediction]:
        answers = self._answers(jobs, asker)
        predictions = {}
        for target in asker.options["targets"]:
            own = [answer[target] for answer in answers if target in answer]
            if len(own) == len(jobs):
                quantiles = np.array([each["quantiles"] for each in own]).reshape(-1, len(LEVELS))
                estimates = np.array([each["estimate"] for each in own])
                predictions[target] = Prediction(estimates, quantiles, outcomes=_outcomes(own))
            for first in own[:1]:
                version = "a fallback" if first["version"] is None else f"version {first['version']}"
                self.models[target] = f"{first['model']} ({version})"
                self._families[target] = first["model"]
        return predictions

    def _answers(self, jobs: pd.DataFrame, asker: Asker) -> list[Answer]:
        """A job that the service refuses still takes its CPUs, so it gets the best answer that can be had."""
        answers, job_ids = asker.ask(jobs), column_array(jobs, "job_id")
        self.remarks += [(job_ids[place], cut_note(columns)) for place, columns in answers.cut.items()]
        if answers.refused:
            bare = jobs.take(list(answers.refused)).filter(["requested_seconds", "elapsed_seconds"])
            for (place, cause), answer in zip(answers.refused.items(), asker.ask(bare).found, strict=True):
                answers.found[place] = answer
                self.remarks.append(
                    (job_ids[place], f"only roughly predicted, since the service refused: {cause}")
                )
        return [answer or asker.blank() for answer in answers.found]


def _untrained(now: Situation, target: Target) -> Prediction:
    """The baseline's answer, for bytes of which the service has no model."""
    known = now.past[now.past[target.column].notna()]
    history, model = History(known.nlargest(LastTwo.refit_schedule.window, "end")), LastTwo(target)
    model.fit(history.examples(target, now.moment, len(history)), history)
    size = len(now.queue)
    queries = Queries(Submissions.of_table(now.queue), np.full(size, now.moment), np.zeros(size))
    return model.with_outcomes(model.predict(queries, history), queries, history)


def _outcomes(answers: Sequence[Answer]) -> npt.NDArray[np.float32] | None:
    if not any(answer.get("outcomes") for answer in answers):
        return None
    table = np.zeros((len(answers), OUTCOMES, 3), dtype=np.float32)
    for row, answer in zip(table, answers, strict=True):
        if own := answer.get("outcomes"):
            row[: len(own)] = own[:OUTCOMES]
    return table
