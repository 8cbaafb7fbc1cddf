"""Tells a change of unit from a change of workload.

One user's sweep can move a day's median a thousandfold. A wrong unit moves every user's figures, and by the
same factor. So each user's jobs are compared with the same user's earlier ones, and each user counts once.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

# The columns that say whose a job is, and which jobs are alike.
KEY_COLUMNS = ["user", "account", "name", "cpus"]

# Between unrelated jobs, a real workload moves a median a hundredfold; a wrong unit moves it by 1,000 or 1,024.
UNRELATED_FACTOR = 300

# The smallest change of unit is by 60. Users' own changes add to it or take from it.
_FACTOR, _FACTOR_FOR_FEW = 15, 50
_FEWEST_USERS = 4
MOST_USERS = 0.6


@dataclass(frozen=True)
class Change:
    """`factors` has, for each user, the new figures over the earlier ones. Past `limit`, a user's have moved."""

    factors: "pd.Series[float]"
    limit: float

    @property
    def typical(self) -> float:
        return float(np.exp(np.median(np.log(self.factors))))

    @property
    def sizes(self) -> "pd.Series[float]":
        """The factors in the direction of the typical one, so that a move the other way is under 1."""
        return self.factors if self.typical >= 1 else 1 / self.factors


def changes(now: pd.DataFrame, earlier: pd.DataFrame, names: list[str]) -> dict[str, Change]:
    """For each of these measures on which enough users give evidence."""
    jobs = pd.concat([earlier.assign(new=False), now.assign(new=True)], ignore_index=True)
    # In a log with no users, jobs of one size are the nearest thing to one person's.
    owner = jobs["user"].fillna(jobs["account"])
    jobs["who"] = _numbered(pd.DataFrame({"owner": owner, "cpus": jobs["cpus"].where(owner.isna())}))
    jobs["similar"] = _numbered(jobs[["who", "name", "cpus"]])
    jobs["same"] = _numbered(jobs[["similar", "requested_seconds"]])
    found = {name: _change(jobs, name) for name in names}
    return {name: change for name, change in found.items() if change}


def _numbered(keys: pd.DataFrame) -> "pd.Series[int]":
    return keys.groupby(list(keys), dropna=False, sort=False).ngroup()


def _change(jobs: pd.DataFrame, name: str) -> Change | None:
    known = jobs[name].notna()
    groups = [
        jobs[key][known] for key in ("new", "who", "similar" if name == "requested_seconds" else "same")
    ]
    medians = pd.Series(np.log(jobs[name][known])).groupby(groups).median()
    if medians.index.get_level_values("new").nunique() < 2:
        return None
    new, old = medians.xs(True), medians.xs(False)
    new_users, old_users = new.groupby("who").median(), old.groupby("who").median()
    # Jobs that repeat an earlier request are the best evidence. A user with none is compared as a whole.
    moves = (new - old).groupby("who").median().combine_first(new_users - old_users).dropna()
    if len(moves) >= _FEWEST_USERS:
        limit = _FACTOR
    elif 2 * len(moves) > len(old_users):
        limit = _FACTOR_FOR_FEW
    elif len(new_users) >= min(_FEWEST_USERS, len(old_users)):
        # Another export may name the users in another way.
        moves, limit = new_users - old_users.median(), UNRELATED_FACTOR
    else:
        return None
    return Change(pd.Series(np.exp(moves.to_numpy())), limit)
