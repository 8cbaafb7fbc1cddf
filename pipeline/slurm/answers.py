"""The service's answers for the queue, kept between polls so that a poll asks only about what is new.

A kept answer says only whether a job is worth a look. No job is changed on one: see `refresh`.
"""

import hashlib
import json
import time
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import pandas as pd

from jobcast.files import replacing
from jobcast.forecasting.outliers import ARRAY_TASKS, task_numbers
from jobcast.home import Home
from jobcast.jobs import SUBMISSION_COLUMNS, column_array, is_waiting
from jobcast.pipeline.asking import Answer, Asker, cut_note
from jobcast.remarks import Remark
from jobcast.schedulers.slurm.changes import READ_FIELDS, READ_TARGETS, has_evidence
from jobcast.store.database import open_database
from jobcast.store.served import save_served

# An answer also rests on the history. As jobs end, one that called for no change may come to call for one.
REVIEW_SECONDS = 3_600
REVIEW_WITHOUT_EVIDENCE_SECONDS = 300
REVIEWS_A_POLL = 200


class _Kept(NamedTuple):
    """`basis` stands for the models and the options. There is no `answer` for a job that had to be cut down."""

    asked_at: float
    basis: str
    answer: Answer | None


class QueueAnswers:
    """Jobs go by their place in `queued`. `asked` are those that the service was asked about in this poll."""

    def __init__(self, home: Home, asker: Asker, queued: pd.DataFrame) -> None:
        self.queued, self.asked, self.remarks = queued, set[int](), list[Remark]()
        self._asker, self._engine = asker, open_database(home)
        self._path = home.folder("sites", asker.site) / "slurm-answers.json"
        numbers = task_numbers(queued, is_waiting(queued))
        what = f"only the first {ARRAY_TASKS:,} waiting tasks are predicted"
        self.remarks += [(array, what) for array in queued["array_id"][numbers == ARRAY_TASKS]]
        within = queued.reset_index(drop=True)[numbers < ARRAY_TASKS]
        self._digests = dict(zip(within.index, _digests(within), strict=True))
        self._kept = self._load()

    def update(self) -> None:
        """Asks about each job that is new or changed, or whose answer came from other models or options."""
        basis = self._basis(self._asker.blank()) if self._digests else None
        self._kept = {place: kept for place, kept in self._kept.items() if kept.basis == basis}
        self.refresh([place for place in self._digests if place not in self._kept])

    def review(self, places: Iterable[int]) -> None:
        """Asks again about those whose answers are old, the oldest first."""
        now = time.time()
        old = {place for place in places if place in self._kept and _is_old(self._kept[place], now)}
        self.refresh(sorted(old, key=lambda place: (self._kept[place].asked_at, place))[:REVIEWS_A_POLL])

    def refresh(self, places: Sequence[int]) -> None:
        """Afterwards, whatever answers these jobs have were given in this poll."""
        places = [place for place in places if place not in self.asked]
        if not places:
            return
        jobs = self.queued.take(places)
        answers, now, job_ids = self._asker.ask(jobs), time.time(), column_array(jobs, "job_id")
        self.asked.update(places)
        save_served(self._engine, self._asker.site, [(answer, now) for answer in answers.found if answer])
        for number, (place, answer) in enumerate(zip(places, answers.found, strict=True)):
            if answer is None:
                self._kept.pop(place, None)
            else:
                usable = None if number in answers.cut else _what_changes_read(answer)
                self._kept[place] = _Kept(now, self._basis(answer), usable)
        self.remarks += [(job_ids[number], cut_note(columns)) for number, columns in answers.cut.items()]
        for number, cause in answers.refused.items():
            self.remarks.append((job_ids[number], f"not predicted, since the service refused: {cause}"))

    def of(self, places: Sequence[int]) -> list[Answer] | None:
        """None unless each of the jobs was predicted as it is."""
        found = [kept.answer for place in places if (kept := self._kept.get(place)) and kept.answer]
        return found if len(found) == len(places) else None

    @property
    def predicted(self) -> int:
        return len(self.asked & self._kept.keys())

    def save(self) -> None:
        """The file holds digests and numbers, and no user's text."""
        with replacing(self._path) as draft:
            draft.write_text(json.dumps({self._digests[place]: kept for place, kept in self._kept.items()}))

    def _load(self) -> dict[int, _Kept]:
        try:
            saved = json.loads(self._path.read_bytes())
            return {
                place: _Kept(*saved[digest]) for place, digest in self._digests.items() if digest in saved
            }
        except (OSError, ValueError, TypeError):  # Missing or damaged: every job is predicted again.
            return {}

    def _basis(self, answer: Answer) -> str:
        models = [
            (name, own["model"], own["version"]) for name, own in answer.items() if isinstance(own, dict)
        ]
        return _digest(repr((models, self._asker.options)))


def _is_old(kept: _Kept, now: float) -> bool:
    if kept.answer is None:
        return False
    most = REVIEW_SECONDS if has_evidence(kept.answer["runtime"]) else REVIEW_WITHOUT_EVIDENCE_SECONDS
    return not 0 <= now - kept.asked_at < most


def _what_changes_read(answer: Answer) -> dict[str, Any]:
    return {
        target: {name: value for name, value in answer[target].items() if name in READ_FIELDS}
        for target in READ_TARGETS
        if target in answer
    }


def _digests(jobs: pd.DataFrame) -> list[str]:
    """Of all that the service is told of each job. A script that many jobs share is read once."""
    scripts = list(map(cache(_digest), column_array(jobs, "script")))
    told = jobs[list(SUBMISSION_COLUMNS)].assign(script=pd.Series(scripts, jobs.index, dtype="str"))
    return [f"{number:x}" for number in pd.util.hash_pandas_object(told, index=False).tolist()]


def _digest(text: str) -> str:
    return hashlib.blake2s(text.encode(errors="replace"), digest_size=8).hexdigest()
