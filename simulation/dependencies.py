"""Which jobs wait for which, from the way that Slurm, PBS, LSF and OAR write it."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from jobcast.jobs import Rows, Submissions

_LSF_KINDS = {"done": "afterok", "ended": "afterany", "started": "after"}
_MODELLED = ("after", "afterany", "afterok", "aftercorr", "afterburstbuffer", "afterokarray", "afteranyarray")
_JOB_ID = re.compile(r"(\d+(?:_\d+|\[\d+\])?)(?:_\*|\[\]|\[\*\])?(?:[.@][\w.@-]+)?")

# A job or a barrier, and whether it is its end that is waited for.
_Event = tuple[int, bool]


@dataclass
class Dependencies:
    """`links` are as in a `Workload`. The dictionaries give reasons by row."""

    links: Rows
    unmodelled: dict[int, str] = field(default_factory=dict)
    hopeless: dict[int, str] = field(default_factory=dict)


def conditions(text: str) -> list[tuple[str, str]] | None:
    """The (kind, job id) pairs that must all hold, or None for a dependency that is not of that form."""
    text = re.sub(r"\((?:unfulfilled|failed|null)\)", "", text)
    text = re.sub(r"(done|ended|started)\(([^()]*)\)", lambda lsf: f"{_LSF_KINDS[lsf[1]]}:{lsf[2]}", text)
    found = []
    for term in filter(None, re.split(r"[,\s]+|&&", text)):
        kind, *ids = term.split(":") if term[0].isalpha() else ("afterany", term)
        if kind == "singleton":
            found.append((kind, ""))
        elif not kind.startswith("before"):
            matches = [_JOB_ID.fullmatch(job_id) for job_id in ids]
            if kind not in _MODELLED or not ids or not all(matches):
                return None
            found += [(kind, match[1]) for match in matches if match]
    return found


def dependencies_of(jobs: Submissions, waiting: Rows, has_failed: Callable[[str], bool]) -> Dependencies:
    """`jobs` are all that are running or waiting. A job that is not among them is over.

    Each text is read once, and what several jobs wait for is one barrier. So there are about as many links as
    there are jobs and conditions in distinct texts.
    """
    by_text = defaultdict(list)
    for row in waiting.tolist():
        if jobs.dependency[row]:
            by_text[jobs.dependency[row]].append(row)
    found = Dependencies(np.zeros((0, 3), dtype=np.int64))
    if not by_text:
        return found
    linker = _Linker(jobs)
    for text, rows in by_text.items():
        needs = conditions(text)
        if needs is None:
            found.unmodelled |= dict.fromkeys(rows, "It has a kind of dependency that cannot be forecast.")
            continue
        linker.link(rows, list(dict.fromkeys(needs)))
        over = [job_id for kind, job_id in needs if kind == "afterok" and job_id not in linker.by_id]
        if failed := next(filter(has_failed, reversed(over)), None):
            found.hopeless |= dict.fromkeys(rows, f"It needs job {failed} to succeed, and that job did not.")
    found.links = np.array(linker.links, dtype=np.int64).reshape(-1, 3)
    return found


class _Linker:
    """`by_id` has the rows that each id names: a job, all tasks of an array, or all components of a job."""

    def __init__(self, jobs: Submissions) -> None:
        self.links: list[tuple[int, int, bool]] = []
        self.by_id: dict[str, list[int]] = {}
        self._jobs, self._order = jobs, np.argsort(jobs.submit, kind="stable").tolist()
        self._barriers = 0
        self._wholes: dict[tuple[str, bool], _Event] = {}
        self._tasks: dict[str, dict[float, list[int]]] = {}
        for row in self._order:
            for job_id in {re.split(r"[.+]", jobs.job_id[row])[0], jobs.raw_id[row], jobs.array_id[row]}:
                self.by_id.setdefault(job_id, []).append(row)

    def link(self, rows: list[int], needs: list[tuple[str, str]]) -> None:
        """Makes each of `rows` wait for all of `needs`."""
        shared, by_index = [], self._by_index(rows)
        paired: dict[float, list[_Event]] = defaultdict(list)
        for kind, job_id in needs:
            if kind == "singleton":
                self.links += [(row, leader, True) for row in rows for leader in self._ahead_in_line[row]]
            elif job_id not in self.by_id:
                continue
            elif kind == "aftercorr":
                tasks = self._tasks_of(job_id)
                for index in sorted(by_index.keys() & tasks.keys()):
                    paired[index] += [(leader, True) for leader in tasks[index]]
            else:
                shared.append(self._whole(job_id, at_end=kind != "after"))
        for followers, events in [(rows, shared), *((by_index[index], own) for index, own in paired.items())]:
            if events:
                event = self._all_of(events)
                self.links += [(row, *event) for row in followers]

    def _all_of(self, events: list[_Event]) -> _Event:
        if len(events) == 1:
            return events[0]
        self._barriers += 1
        self.links += [(-self._barriers, *event) for event in events]
        return -self._barriers, True

    def _whole(self, job_id: str, at_end: bool) -> _Event:
        if (job_id, at_end) not in self._wholes:
            self._wholes[job_id, at_end] = self._all_of([(row, at_end) for row in self.by_id[job_id]])
        return self._wholes[job_id, at_end]

    def _tasks_of(self, job_id: str) -> dict[float, list[int]]:
        if job_id not in self._tasks:
            self._tasks[job_id] = self._by_index(self.by_id[job_id])
        return self._tasks[job_id]

    def _by_index(self, rows: list[int]) -> dict[float, list[int]]:
        found = defaultdict(list)
        for row in rows:
            if not math.isnan(index := self._jobs.array_index[row]):
                found[index].append(row)
        return found

    @cached_property
    def _ahead_in_line(self) -> dict[int, list[int]]:
        """For each singleton, its namesakes back to the singleton before it, which waits for all the earlier."""
        jobs, ahead, is_singleton = self._jobs, {}, cache(lambda text: "singleton" in text)
        lines: dict[tuple[str, str], list[int]] = defaultdict(list)
        for row in self._order:
            name = jobs.user[row], jobs.name[row]
            if is_singleton(jobs.dependency[row]):
                ahead[row] = lines.pop(name, [])
            lines[name].append(row)
        return defaultdict(list, ahead)
