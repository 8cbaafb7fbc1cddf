"""What is said of a sweep, and of several. The command, the light client and the pages all show these words."""

import math
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from jobcast.client.jobcast_client import format_time_limit
from jobcast.efficiency import NOT_MEASURED, Line, Sweep, Totals, format_use
from jobcast.idle import UNUSED_GPU_PEAK
from jobcast.jobs import Floats, Mask
from jobcast.serving.efficiency.use import Finished, highest, total
from jobcast.units import format_bytes, format_energy, format_power

# A job that used this much of a limit is told so.
NEAR_LIMIT_SHARE = 0.95

_STATES = {"timeout": "timed out", "out_of_memory": "out of memory", "node_fail": "node failed", "": "ended"}


def state_words(state: str | None) -> str:
    return _STATES.get(state or "", state or "")


def counted(count: float, thing: str) -> str:
    return f"{count:,.0f} {thing}" + ("" if count == 1 else "s")


def title(jobs: Finished) -> tuple[str, str]:
    """The id by which to ask about them, and what to call them."""
    first, array = jobs.job_id[0], jobs.array_id[0]
    if len(jobs) == 1:
        return first, f"Job {first}"
    if array and (jobs.array_id == array).all():
        return array, f"Array {array}, {counted(len(jobs), 'task')}"
    return first, f"{counted(len(jobs), 'job')}, {first} to {jobs.job_id[-1]}"


def lines(jobs: Finished, totals: Totals) -> Iterator[Line]:
    states = [(state_words(state), count) for state, count in Counter(jobs.state).most_common()]
    said = states[0][0] if len(jobs) == 1 else ", ".join(f"{count:,} {state}" for state, count in states)
    if not np.isfinite(jobs.ran_seconds).any():
        yield Line(label="State", text=f"{said}, with no start in the log")
        return
    yield Line(label="State", text=said)
    if size := _size(jobs):
        yield Line(label="Size", text=size)
    yield _against("Time", jobs.ran_seconds, jobs.limit, jobs.time_share, format_time_limit)
    yield _cpu(jobs, totals)
    memory = _against(
        "Memory", jobs.mem_max_bytes, jobs.requested_memory_bytes, jobs.memory_share, format_bytes
    )
    if highest(jobs.nodes) > 1 and (on_a_node := highest(jobs.mem_max_node_bytes)) > 0:
        memory.text += f"; at most {format_bytes(on_a_node)} on one node"
    yield memory
    if totals.gpu_hours is not None:
        yield _gpus(jobs, totals)
    if totals.energy_joules is not None:
        seconds = total(jobs.ran_seconds[np.isfinite(jobs.energy_joules)])
        power = f", at a mean of {format_power(totals.energy_joules / seconds)}" if seconds else ""
        yield Line(label="Energy", text=format_energy(totals.energy_joules) + power + _of(jobs.energy_joules))


def findings(jobs: Finished) -> Iterator[str]:
    activity, whole = jobs.activity, jobs.ran_through & (jobs.state != "timeout")
    whole &= jobs.state != "out_of_memory"
    never_used = activity.left_gpus_idle & (
        np.fmax(jobs.gpu_peak_share, jobs.gpu_busy_share) < UNUSED_GPU_PEAK
    )
    found = [
        (jobs.state == "timeout", "reached the time limit."),
        (jobs.state == "out_of_memory", "ran out of memory."),
        (never_used, "never used the GPUs. Check that the program finds them, or do not ask for any."),
        (
            activity.left_gpus_idle & ~never_used,
            "left the GPUs mostly idle. Check that the program uses each one, and does not wait for its data.",
        ),
        (
            activity.left_cores_idle,
            f"left most cores idle. {_why_cores_idle(jobs.take(activity.left_cores_idle))}",
        ),
        (whole & (jobs.time_share >= NEAR_LIMIT_SHARE), "used nearly all of the time limit."),
        (whole & (jobs.memory_share >= NEAR_LIMIT_SHARE), "used nearly all of the memory."),
    ]
    for concerned, what in found:
        if concerned.any():
            yield f"{_subject(concerned)} {what}"


def summary(totals: Totals, sweeps: list[Sweep], subject: str) -> str:
    """`subject` names the jobs, as in "Your last 12 jobs"."""
    its = "its" if totals.jobs == 1 else "their"
    shares = {
        "GPU time": totals.gpu_busy_share,
        "CPU time": totals.cpu_share,
        "memory": totals.memory_share,
        "time limit" if totals.jobs == 1 else "time limits": totals.time_share,
    }
    used = [f"{format_use(share)} of {its} {what}" for what, share in shares.items() if share is not None]
    if not used:
        return f"{subject} {'has' if totals.jobs == 1 else 'have'} no measured use."
    sentence = f"{subject} used {_listed(used)}."
    for state, what in ("timeout", "reached the time limit"), ("out_of_memory", "ran out of memory"):
        if count := sum(sweep.states.get(state, 0) for sweep in sweeps):
            sentence += f" {'It' if totals.jobs == 1 else counted(count, 'job')} {what}."
    return sentence


def _size(jobs: Finished) -> str:
    cores, nodes, gpus = highest(jobs.cores), highest(jobs.nodes), highest(jobs.gpus)
    held = [counted(count, thing) for count, thing in ((cores, "core"), (gpus, "GPU")) if count > 0]
    parts = [" and ".join(held), counted(nodes, "node") if nodes > 0 else ""]
    size = " on ".join(filter(None, parts))
    return f"{size}, for each job" if size and len(jobs) > 1 else size


def _against(label: str, used: Floats, held: Floats, shares: Floats, written: Callable[[float], str]) -> Line:
    """Of a sweep, the job that used most counts: it is the one that the request must fit."""
    if not np.isfinite(used).any():
        asked = f"; asked for {written(highest(held))}" if highest(held) > 0 else ""
        return Line(label=label, text=NOT_MEASURED + asked)
    worst = int(np.nanargmax(used))
    text, share = written(used[worst]), float(shares[worst])
    if written(least := float(np.nanmin(used))) != text:
        text = f"{written(least)} to {text}"
    if not math.isfinite(share):
        return Line(label=label, text=f"{text}, with no known request{_of(used)}")
    at_most = "up to " if len(used) > 1 and format_use(share)[0].isdigit() else ""
    text += f" of {written(held[worst])} ({at_most}{format_use(share)}){_of(used)}"
    return Line(label=label, text=text, share=share)


def _cpu(jobs: Finished, totals: Totals) -> Line:
    measured = jobs.take(np.isfinite(jobs.cpu_share))
    if not len(measured):
        used = total(jobs.cpu_seconds)
        return Line(label="CPU", text=NOT_MEASURED if used is None else format_time_limit(used))
    used, held = measured.cpu_seconds.sum(), float(measured.cores @ measured.ran_seconds)
    text = (
        f"{format_time_limit(used)} of {format_time_limit(held)} core time ({format_use(totals.cpu_share)})"
    )
    if totals.idle_core_hours and totals.idle_core_hours >= 1:
        text += f"; {counted(round(totals.idle_core_hours), 'core-hour')} idle"
    return Line(label="CPU", text=text + _of(jobs.cpu_share), share=totals.cpu_share)


def _gpus(jobs: Finished, totals: Totals) -> Line:
    parts, peak, memory = [], highest(jobs.gpu_peak_share), highest(jobs.gpu_mem_max_bytes)
    if totals.gpu_busy_share is not None:
        parts.append(f"busy {format_use(totals.gpu_busy_share)} of the time")
    elif math.isfinite(peak):
        parts.append(f"busy up to {format_use(peak)}, with no mean measured")
    if totals.idle_gpu_hours and totals.idle_gpu_hours >= 1:
        parts.append(f"{counted(round(totals.idle_gpu_hours), 'GPU-hour')} idle")
    if math.isfinite(memory):
        parts.append(f"at most {format_bytes(memory)} of memory on one GPU")
    return Line(label="GPU", text="; ".join(parts) or NOT_MEASURED, share=totals.gpu_busy_share)


def _why_cores_idle(idle: Finished) -> str:
    busy = highest(idle.cpu_seconds / idle.ran_seconds)
    if (idle.cores > 2 * idle.cpus).any():
        return f"The scheduler gave {counted(highest(idle.cores), 'core')}, for a request of {highest(idle.cpus):,.0f}."
    if 0.9 <= busy <= 1.05:
        return "One core was busy, so the program may not run in parallel."
    return (
        f"On average, {'up to ' if len(idle) > 1 else ''}{busy:,.1f} of {highest(idle.cores):,.0f} were busy."
    )


def _subject(concerned: Mask) -> str:
    if len(concerned) == 1:
        return "It"
    return f"All {len(concerned):,}" if concerned.all() else f"{concerned.sum():,} of {len(concerned):,}"


def _of(values: Floats) -> str:
    known = int(np.isfinite(values).sum())
    return f"; known for {known:,} of {len(values):,}" if known < len(values) else ""


def _listed(parts: list[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else parts[0]
