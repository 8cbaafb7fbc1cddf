"""The warnings of waste in an answer. They hold only numbers, unless the request may ask for reasons."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jobcast.features.history import History, Queries
from jobcast.jobs import Rows
from jobcast.models.waste.kinds import KINDS, activity, time_limits
from jobcast.models.waste.similar import got_whole_nodes
from jobcast.models.waste.warning import evidence
from jobcast.settings.waste import KindName, WarningSettings
from jobcast.units import format_bytes, format_duration


def waste_warnings(
    queries: Queries, history: History, settings: WarningSettings, explain: bool = False
) -> list[list[dict[str, Any]]]:
    """Each job's warnings, as `WasteWarning` describes them."""
    warnings: list[list[dict[str, Any]]] = [[] for _ in range(len(queries))]
    for name, kind in KINDS.items():
        found = evidence(kind, queries, history) if name in settings.kinds else None
        if found is None:
            continue
        for job in np.flatnonzero(found.chance >= settings.least_chance):
            rows = found.rows[job][found.wasted[job]]
            wasteful, count = int(found.wasteful[job]), int(found.similar[job])
            warning = {
                "kind": name,
                "message": f"{_subject(wasteful, count)} {_WORDS[name](history, rows)}",
                "wasteful_jobs": wasteful,
                "similar_jobs": count,
                "chance": round(float(found.chance[job]), 2),
            }
            if explain:
                warning["job_ids"] = history.jobs.job_id[rows].tolist()
            warnings[job].append(warning)
    return warnings


def _subject(wasteful: int, count: int) -> str:
    if count == 1:
        return "Your last job like this"
    if wasteful == count:
        return f"Your last {count:,} jobs like this"
    return f"{wasteful:,} of your last {count:,} jobs like this"


def _timeout(history: History, rows: Rows) -> str:
    limit = time_limits(history)[rows[0]]
    which = f"time limit of {format_duration(limit)}" if limit > 0 else "time limit"
    return f"hit the {which}. Ask for more time, or save checkpoints so that the next job can continue."


def _out_of_memory(history: History, rows: Rows) -> str:
    asked = history.jobs.requested_memory_bytes[rows[0]]
    amount = f" with {format_bytes(asked)}" if asked > 0 else ""
    return f"ran out of memory{amount}. Ask for more memory, or make the job use less."


def _idle_gpus(history: History, rows: Rows) -> str:
    use = activity(history, rows)
    if np.isnan(use.gpu_share).any():
        busy = f"at most {_percent(np.fmax(use.gpu_share, use.gpu_peak).max())}"
    else:
        busy = _percent(np.median(use.gpu_share))
    if use.gpus[0] <= 1:
        return f"left the GPU idle ({busy} busy). Check that the program uses it, or ask for no GPU."
    return (
        f"left {use.gpus[0]:g} GPUs idle ({busy} busy). Check that the program uses them, or ask for fewer."
    )


def _idle_cores(history: History, rows: Rows) -> str:
    use = activity(history, rows)
    busy = float(np.median(use.cpu_share * use.cores))
    kept = "under 1" if busy < 0.75 else f"about {busy:.0f}"
    cure = "share a node with other jobs" if got_whole_nodes(history, rows)[0] else "ask for fewer cores"
    return f"kept {kept} of {use.cores[0]:g} cores busy. Check that the program runs in parallel, or {cure}."


def _percent(share: float) -> str:
    return f"{100 * share:.0f} %"


_WORDS: dict[KindName, Callable[[History, Rows], str]] = {
    "timeout": _timeout,
    "out_of_memory": _out_of_memory,
    "idle_gpus": _idle_gpus,
    "idle_cores": _idle_cores,
}
