"""Which jobs wait for which, from the way that Slurm, PBS, LSF and OAR write it."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from jobcast.jobs import Rows, Submissions

_LSF_KINDS = {"done": "afterok", "ended": "afterany", "started": "after"}
_MODELLED = ("after", "afterany", "afterok", "aftercorr", "afterburstbuffer", "afterokarray", "afteranyarray")
_JOB_ID = re.compile(r"(\d+(?:_\d+|\[\d+\])?)(?:_\*|\[\]|\[\*\])?(?:[.@][\w.@-]+)?")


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
    """`jobs` are all that are running or waiting. A job that is not among them is over."""
    dependent = [row for row in waiting.tolist() if jobs.dependency[row]]
    found = Dependencies(np.zeros((0, 3), dtype=np.int64))
    if not dependent:
        return found
    by_id, namesakes = defaultdict(list), defaultdict(list)
    for row in np.argsort(jobs.submit, kind="stable").tolist():
        for job_id in {re.split(r"[.+]", jobs.job_id[row])[0], jobs.raw_id[row], jobs.array_id[row]}:
            by_id[job_id].append(row)
        namesakes[jobs.user[row], jobs.name[row]].append(row)
    links = []
    for row in dependent:
        needs = conditions(jobs.dependency[row])
        if needs is None:
            found.unmodelled[row] = "It has a kind of dependency that cannot be forecast."
        for kind, job_id in needs or ():
            leaders = by_id[job_id]
            if kind == "singleton":
                same = namesakes[jobs.user[row], jobs.name[row]]
                leaders = _ahead_in_line(same[: same.index(row)], jobs)
            elif kind == "aftercorr":
                leaders = [other for other in leaders if jobs.array_index[other] == jobs.array_index[row]]
            elif kind == "afterok" and not leaders and has_failed(job_id):
                found.hopeless[row] = f"It needs job {job_id} to succeed, and that job did not."
            links += [(row, leader, kind != "after") for leader in leaders]
    found.links = np.array(links, dtype=np.int64).reshape(-1, 3)
    return found


def _ahead_in_line(earlier: list[int], jobs: Submissions) -> list[int]:
    """A singleton that is itself in line already waits for all before it."""
    for place in reversed(range(len(earlier))):
        if "singleton" in jobs.dependency[earlier[place]]:
            return earlier[place:]
    return earlier
