"""What a sweep should ask for next time. With these requests, neither it nor a similar job would have been stopped.

A request goes up only after a time-out or a lack of memory. Nothing goes down unless the sweep shows what a whole
run needs, and a job that was cut short can only raise that need.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jobcast.advice import LIMITS
from jobcast.efficiency import Suggestion
from jobcast.fitting import Size
from jobcast.ingest.scripts.directives import ScriptRequest
from jobcast.models.advising import HEADROOM, NODE_MEMORY, OUT_OF_MEMORY_FACTOR, UNSAMPLED_SECONDS
from jobcast.serving.advice import MemoryForm, memory_form
from jobcast.serving.directives import SLURM, option_directive, time_directive
from jobcast.serving.efficiency.use import Finished, highest
from jobcast.targets import MIB, RUNTIME
from jobcast.units import format_bytes, format_duration

TIME, MEMORY = LIMITS[RUNTIME.name], LIMITS[NODE_MEMORY.name]
TIMEOUT_FACTOR = 2
# The figures for a lower time limit are scored by benchmarks/next_time.py.
TIME_MARGIN, TIGHT_LIMIT_SHARE = 1.5, 0.9
# A few runs may have been tests, or have failed without saying so. So there is a further margin, which is divided by
# the number of sweeps, and a least share of the limit that is kept, which is divided by the number of runs.
FEW_RUNS_MARGIN, FEW_RUNS_KEPT_SHARE = 2.0, 0.5
LEAST_SHARE_RAN_THROUGH = 0.8
LEAST_RUNS, LEAST_RUNS_WITH_NO_REQUEST = 5, 10


@dataclass(frozen=True)
class Case:
    """`similar` are the user's jobs of the same name and size, with the sweep's `own` among them.

    `latest` are the user's latest jobs of any kind, as `UserJobs.latest` finds them.
    `job` has the submission columns of the sweep's latest job, with None for unknown. `room` is its partition's size.
    `unseen` says why the sweep may have other jobs, if it may.
    """

    own: Finished
    similar: Finished
    latest: Finished
    job: Mapping[str, Any]
    script: ScriptRequest | None
    marker: str
    room: Size
    unseen: str | None = None


@dataclass
class NextTime:
    """`remarks` say why something that might be expected is not suggested. So do `notes`, which many sweeps share."""

    suggestions: list[Suggestion] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def next_time(case: Case) -> NextTime:
    own, found = case.own, NextTime()
    if (own.interactive > 0).any():
        return found
    if own.count("timeout") or own.count("out_of_memory"):
        if own.count("timeout"):
            _more_time(case, found)
        if own.count("out_of_memory"):
            _more_memory(case, found)
    elif not shows_whole_runs(own):
        if (own.ran_seconds > 0).any():
            what = "It did not run to its end" if len(own) == 1 else "Too many did not run to their end"
            if own.count("requeued") and len(set(own.job_id)) == 1:
                what = "It was requeued"
            found.remarks.append(f"{what}, so the figures do not show what a whole run needs.")
    elif lower := _with_fewer_cores(case, found) or _less(case, found):
        if case.unseen:
            found.remarks.append(case.unseen)
        else:
            found.suggestions = lower
    return found


def shows_whole_runs(jobs: Finished) -> bool:
    return bool(jobs.ran_through.mean() >= LEAST_SHARE_RAN_THROUGH)


def _seconds_needed(similar: Finished, cores: int | None = None) -> float:
    """With the margin. On fewer `cores`, a job takes longer by at most the time that they need for all its work."""
    seconds = similar.ran_seconds + (similar.cpu_seconds / cores if cores else 0)
    timed_out = similar.state == "timeout"
    return highest(np.maximum(TIMEOUT_FACTOR * timed_out, _margin(similar)) * seconds)


def _margin(similar: Finished) -> float:
    return TIME_MARGIN + FEW_RUNS_MARGIN / max(len(np.unique(similar.sweep[similar.ran_through])), 1)


def _less(case: Case, found: NextTime) -> list[Suggestion]:
    lower = _less_time(case, _seconds_needed(case.similar), found), _less_memory(case)
    return [suggestion for suggestion in lower if suggestion]


def _more_time(case: Case, found: NextTime) -> None:
    own, most = case.own, case.room.get("max_seconds", math.inf)
    stopped = own.take(own.state == "timeout")
    asked, had = highest(stopped.requested_seconds), highest(np.fmin(stopped.limit, stopped.ran_seconds))
    if highest(stopped.limit) < asked:
        found.remarks.append(
            "Its time limit was lowered after it was submitted. Its own request may be enough."
        )
        return
    had = float(np.fmax(had, asked))
    if not had > 0:
        return
    needed = np.fmax(TIMEOUT_FACTOR * had, HEADROOM * highest(case.similar.ran_seconds))
    seconds = min(math.ceil(needed / TIME.step) * TIME.step, most // 60 * 60 if most < math.inf else most)
    if seconds <= had:
        found.remarks.append(
            f"Its partition allows no more than {format_duration(most)}. "
            "Split the work, restart from checkpoints, or use another partition."
        )
        return
    reason = _too_little(format_duration(had), own, "timeout")
    reason += ", and this is the most that its partition allows." if seconds < needed else "."
    directive = time_directive(case.marker, seconds)
    found.suggestions.append(
        Suggestion(resource="time", change="raise", amount=seconds, directive=directive, reason=reason)
    )


def _less_time(case: Case, needed: float, found: NextTime) -> Suggestion | None:
    similar, latest, asked = case.similar, case.latest, np.fmin.reduce(case.own.requested_seconds)
    # A job that names no limit has its partition's or the one in force, and must not be given a longer one.
    most = np.fmin(highest(case.own.limit), case.room.get("max_seconds", math.inf))
    if not TIME.lowered(np.array(needed), asked) < most:
        return None
    if _runs(similar) < (LEAST_RUNS if asked > 0 else LEAST_RUNS_WITH_NO_REQUEST):
        if asked > 0:
            found.notes.append(f"A lower time limit needs {LEAST_RUNS} similar jobs that ran to their end.")
        return None
    # People reuse one limit for several kinds of work, and the next job may be of the longest kind.
    other = highest(latest.ran_seconds[latest.requested_seconds == asked])
    kept = FEW_RUNS_KEPT_SHARE * asked / _runs(similar)
    seconds = float(TIME.lowered(np.fmax.reduce([needed, _margin(similar) * other, kept - 1]), asked))
    if not seconds < most or highest(latest.time_share) >= TIGHT_LIMIT_SHARE:
        found.notes.append("A time limit is not lowered if other recent jobs needed much of theirs.")
        return None
    reason = _evidence(similar, "longest", "ran for", format_duration(highest(similar.ran_seconds)))
    if other > highest(similar.ran_seconds):
        reason += f" Another recent job with the same limit ran for {format_duration(other)}."
    if kept > TIME.above(np.fmax(needed, _margin(similar) * other)):
        reason += " The limit can go lower once more such jobs have completed."
    directive = time_directive(case.marker, seconds)
    return Suggestion(resource="time", change="lower", amount=seconds, directive=directive, reason=reason)


def _more_memory(case: Case, found: NextTime) -> None:
    form, asked = _form(case), highest(case.own.requested_memory_bytes)
    if form is None or not asked > 0:
        found.remarks.append("Ask for at least twice as much memory as it had.")
        return
    each, most = asked / form.units, case.room.get("node_memory_bytes", math.inf)
    needed = OUT_OF_MEMORY_FACTOR * each
    # The peak of a job on several nodes may be an upper bound far above the truth: no reason to ask for more.
    if case.job["nodes"] == 1:
        needed = float(np.fmax(needed, HEADROOM * highest(case.similar.mem_max_node_bytes) / form.node_units))
    units_on_a_node = math.ceil(form.units / (case.job["nodes"] or form.units))
    amount = min(math.ceil(needed / MEMORY.step) * MEMORY.step, most / max(units_on_a_node, form.node_units))
    if amount < each + MIB:
        found.remarks.append(
            f"No node of its partition has more than {format_bytes(most)}. Use more nodes, or another partition."
        )
        return
    reason = _too_little(f"{format_bytes(asked)} in all", case.own, "out_of_memory")
    reason += ", and this is the most that a node has." if amount < needed else "."
    found.suggestions.append(_memory(case, form, amount // MIB * MIB, "raise", reason))


def _less_memory(case: Case, form: MemoryForm | None = None) -> Suggestion | None:
    form, similar = form or _form(case), case.similar
    if form is None or not np.isfinite(case.own.node_need[case.own.ran_through]).any():
        return None
    # A short job may have been sampled only as it started, when its shell was all that it held.
    if not (similar.ran_seconds[similar.ran_through] > UNSAMPLED_SECONDS).any():
        return None
    # The scheduler may have spread a job over more nodes than it asks for, and may pack the next one into fewer.
    growth = np.maximum(similar.used_nodes / (case.job["nodes"] or 1), 1)
    needed = highest(similar.node_need * growth) * HEADROOM / form.node_units
    asked = np.fmin.reduce(case.own.requested_memory_bytes) / form.units
    amount = float(MEMORY.lowered(np.array(needed), asked))
    # With no known request, the job may have had less than this, and been content.
    if not amount < asked:
        return None
    peak = format_bytes(highest(similar.mem_max_node_bytes)) + (
        "" if case.job["nodes"] == 1 else " on a node"
    )
    return _memory(case, form, amount, "lower", _evidence(similar, "largest", "peaked at", peak))


def _form(case: Case) -> MemoryForm | None:
    """With no script, Slurm's --mem is safe only for a job on one node."""
    form = memory_form(case.job, case.script)
    if form and form.option is None and case.marker == SLURM and case.job["nodes"] == 1:
        return MemoryForm("--mem={}M", 1)
    return form


def _memory(case: Case, form: MemoryForm, bytes_a_unit: float, change: Any, reason: str) -> Suggestion:
    directive, amount = None, bytes_a_unit * form.node_units
    if form.option:
        directive = option_directive(case.marker, form.option.format(math.ceil(bytes_a_unit / MIB)))
        if case.script is None:
            reason += " This line replaces any other option for memory."
    else:
        reason = f"Ask for {format_bytes(amount)} of memory on each node. {reason}"
    return Suggestion(resource="memory", change=change, amount=amount, directive=directive, reason=reason)


def _with_fewer_cores(case: Case, found: NextTime) -> list[Suggestion]:
    """Only for one task, since fewer ranks may break a program. Its time and memory must then still be enough."""
    script, similar, asked = case.script, case.similar, case.job["cpus"]
    if script is None or not script.is_one_task or script.columns.get("cpus") != asked:
        return []
    ran = similar.ran_seconds > 0
    if (
        not similar.activity.left_cores_idle[similar.ran_through].all()
        or np.isnan(similar.cpu_seconds[ran]).any()
    ):
        return []
    busy = highest(similar.cpu_seconds[ran] / similar.ran_seconds[ran])
    cores = 1 if busy <= 1 else math.ceil(HEADROOM * busy)
    needed, memory = _seconds_needed(similar, cores), _memory_on(case, cores)
    if cores >= asked or memory is None or not needed <= np.fmin.reduce(case.own.limit):
        return []
    fewer = Suggestion(
        resource="cpu",
        change="lower",
        amount=cores,
        directive=option_directive(case.marker, f"--cpus-per-task={cores}"),
        reason=_evidence(similar, "busiest", "kept", f"{busy:.1f} of its {asked:,.0f} cores busy on average")
        + " If the program is told how many threads to use, change that too.",
    )
    return [suggestion for suggestion in (_less_time(case, needed, found), fewer, *memory) if suggestion]


def _memory_on(case: Case, cores: int) -> list[Suggestion] | None:
    """Unless the script gives --mem, memory comes with the cores, and would go with them. None if nothing is safe."""
    assert case.script
    option, asked = case.script.memory_option, highest(case.own.requested_memory_bytes)
    form = (
        MemoryForm("--mem-per-cpu={}M", cores, cores)
        if option == "--mem-per-cpu"
        else MemoryForm("--mem={}M", 1)
    )
    if less := _less_memory(case, form):
        return [less]
    if option == "--mem":
        return []
    reason = f"This keeps its {format_bytes(asked)} in all."
    return [_memory(case, form, asked / form.units, "keep", reason)] if asked > 0 else None


def _too_little(amount: str, jobs: Finished, state: str) -> str:
    some = f" for {jobs.count(state):,} of {len(jobs):,} jobs" if len(jobs) > 1 else ""
    return f"{amount} was too little{some}. How much is needed is not known"


def _runs(similar: Finished) -> int:
    return max(int(similar.ran_through.sum()), 1)


def _evidence(similar: Finished, most: str, verb: str, amount: str) -> str:
    ran = int((similar.ran_seconds > 0).sum())
    subject = "It" if ran == 1 else f"The {most} of {ran:,} similar jobs"
    return f"{subject} {verb} {amount}."
