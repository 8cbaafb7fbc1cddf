"""Schedulers' words for a job's state."""

import re
from collections.abc import Mapping

import pandas as pd

from jobcast.ingest.parsing.cells import Cells
from jobcast.ingest.parsing.values import UNKNOWN_WORDS
from jobcast.jobs import STATES

_WORDS = {
    "pending": "pd queued waiting held hold requeue_hold requeue_fed resv_del_hold special_exit rh rf rd se "
    "expediting ex",
    "running": "r suspended s completing cg configuring cf stopped st signaling si stage_out so "
    "power_up_node update_db",
    "completed": "cd complete done finished success succeeded terminated resizing rs",
    "failed": "f fail error exit launch_failed reconfig_fail",
    "timeout": "to timed_out time_out deadline dl",
    "out_of_memory": "oom out_of_me",
    "cancelled": "ca canceled deleted killed revoked rv",
    "preempted": "pr",
    "node_fail": "nf boot_fail bf",
    "requeued": "rq",
}
_STATE_OF = {word: state for state in STATES for word in (state, *_WORDS[state].split())}


def state_named(word: str) -> str | None:
    """One of `STATES`, empty for a word that says unknown, or None for one that is no state at all."""
    word = word.strip().lower()
    if word in UNKNOWN_WORDS:
        return ""
    name = re.sub(r"[ -]", "_", re.sub(r"( by .*|\+)$", "", word))
    if word.endswith("+") and name not in _STATE_OF:
        # sacct has cut the word to its column's width.
        fitting = {state for whole, state in _STATE_OF.items() if whole.startswith(name)}
        return fitting.pop() if len(fitting) == 1 else None
    return _STATE_OF.get(name)


def read_states(
    cells: Cells, translations: Mapping[str, str] | None = None, what: str = "a state"
) -> "pd.Series[str]":
    """The `state` column. `translations` give the state for a site's own words. Any other word is a fault."""
    own = {word.lower(): state for word, state in (translations or {}).items()}
    words = cells.text("state")
    states = {word: state_named(own.get(word.strip().lower(), word)) for word in words.dropna().unique()}
    cells.blame("state", words.isin([word for word in states if states[word] is None]).to_numpy(), what)
    return words.map(states).astype("str")
