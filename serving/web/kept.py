"""Answers that a page may go on showing after an ingest, until the background has made them again."""

import math
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from jobcast.home import Home
from jobcast.store.database import consistent_view, open_database
from jobcast.store.revisions import written_between
from jobcast.store.sites import SiteInfo, site_info

T = TypeVar("T")
Question = tuple[Callable[..., Any], tuple[Hashable, ...]]

# For each site. The background makes each of them again after every ingest, while somebody asks for it.
MOST_ANSWERS, WANTED_SECONDS = 16, 300.0
# If the background has not finished a round for this long, pages make their answers themselves.
MOST_LAG_SECONDS = 120.0


@dataclass
class _Answer:
    """`site` is read before the `value` is made, so a change in between outdates it."""

    site: SiteInfo
    value: Any
    asked: float


class KeptAnswers:
    """An answer is never shown once jobs were taken away, as by an undo or an erased user."""

    def __init__(self, home: Home) -> None:
        self._home, self._lock = home, threading.Lock()
        self._answers: dict[str, dict[Question, _Answer]] = {}
        self._renewed: dict[str, float] = {}

    def get(self, site: str, make: Callable[..., T], *arguments: Hashable) -> T:
        """`make(home, site, *arguments)`. Every viewer shares it, so the arguments must say whose jobs it is of."""
        info, question = site_info(open_database(self._home), site), (make, arguments)
        answer = self._answers.get(site, {}).get(question)
        if answer is None or not self._may_show(answer, info):
            answer = self._make(info, question, time.monotonic())
        answer.asked = time.monotonic()
        value: T = answer.value
        return value

    def renew(self, site: str) -> None:
        """Makes the outdated answers again, and forgets those that nobody wants."""
        began = time.monotonic()
        with self._lock:
            answers = self._answers.setdefault(site, {})
            known = list(answers.items())
        for question, answer in known:
            info = site_info(open_database(self._home), site)
            if (answer.site.id, answer.site.revision) == (info.id, info.revision):
                continue
            try:
                if began - answer.asked < WANTED_SECONDS:
                    self._make(info, question, answer.asked)
            finally:
                with self._lock:
                    if answers.get(question) is answer:
                        del answers[question]
        self._renewed[site] = began

    def _may_show(self, answer: _Answer, now: SiteInfo) -> bool:
        then = answer.site
        if (then.id, then.revision) == (now.id, now.revision):
            return True
        if then.id != now.id or time.monotonic() - self._renewed.get(now.name, -math.inf) > MOST_LAG_SECONDS:
            return False
        with consistent_view(open_database(self._home)) as connection:
            return written_between(connection, now.id, then.revision, now.revision) is not None

    def _make(self, site: SiteInfo, question: Question, asked: float) -> _Answer:
        make, arguments = question
        answer = _Answer(site, make(self._home, site.name, *arguments), asked)
        with self._lock:
            answers = self._answers.setdefault(site.name, {})
            answers[question] = answer
            if len(answers) > MOST_ANSWERS:
                del answers[min(answers, key=lambda each: answers[each].asked)]
        return answer
