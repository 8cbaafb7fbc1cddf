"""The advice in an answer, written in the form that the job's script uses."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jobcast.features.history import History, Queries
from jobcast.ingest.scripts.directives import ScriptRequest
from jobcast.models.advising import MemoryUnits, advise, advise_memory
from jobcast.models.backfill import soft_limits
from jobcast.prediction import Prediction
from jobcast.settings.forecast import Cluster
from jobcast.targets import MIB, RUNTIME, Target


@dataclass(frozen=True)
class MemoryForm:
    """How a job asks for memory. `option` has a place for MiB, and is None where no script tells the scheduler.

    The job has `units` of what the option counts, such as CPUs, and each of its nodes has `node_units` at least.
    """

    option: str | None
    units: float
    node_units: float = 1


def memory_form(job: Mapping[str, Any], script: ScriptRequest | None) -> MemoryForm | None:
    """None where a node's peak says nothing safe about the option, as for a limit on virtual memory."""
    nodes = job["nodes"] or 1
    if script is None:
        return MemoryForm(None, nodes)
    match script.memory_option:
        case None:
            return MemoryForm("--mem={}M" if "#SBATCH" in job["script"] else None, nodes)
        case "--mem":
            return MemoryForm("--mem={}M", nodes)
        case "--mem-per-cpu":
            return MemoryForm("--mem-per-cpu={}M", job["cpus"] or 1, _fewest(job, script, script.node_cpus))
        case "--mem-per-gpu":
            return MemoryForm("--mem-per-gpu={}M", job["gpus"] or 1, _fewest(job, script, script.node_gpus))
        case "mem" if job["nodes"] == 1:
            return MemoryForm("mem={}mb", 1)
    return None


def _fewest(job: Mapping[str, Any], script: ScriptRequest, on_each_node: float | None) -> float:
    """Unless the script fixes the layout, the node that needs the most memory may get a single CPU or GPU."""
    overridden = any(job[name] != script.columns.get(name) for name in ("nodes", "cpus", "gpus"))
    return 1 if overridden or not on_each_node else on_each_node


def advice_columns(
    target: Target,
    prediction: Prediction,
    queries: Queries,
    history: History,
    risk: float,
    forms: Sequence[MemoryForm | None],
) -> dict[str, list[Any]]:
    """Each job's `advice`, or None, and `may_exceed_request`."""
    advice: list[dict[str, Any] | None]
    if target is RUNTIME:
        found = advise(target, prediction, queries, history, risk)
        advice = [
            None if math.isnan(limit) else {"limit": limit, "risk": risk} for limit in found.limit.tolist()
        ]
    else:
        counts = np.array(
            [(form.units, form.node_units) if form else (1, 1) for form in forms], dtype=np.float64
        )
        found = advise_memory(prediction, queries, history, risk, MemoryUnits(*counts.reshape(-1, 2).T))
        advice = [
            _in_form(limit, form, risk) for limit, form in zip(found.limit.tolist(), forms, strict=True)
        ]
    return {"advice": advice, "may_exceed_request": found.may_exceed_request.tolist()}


def soft_limit_column(runtime: Prediction, queries: Queries, cluster: Cluster) -> list[int | None]:
    """A job that is running has none."""
    limits = np.where(queries.elapsed_seconds > 0, np.nan, soft_limits(runtime, queries.jobs, cluster))
    return [None if math.isnan(seconds) else int(seconds) for seconds in limits.tolist()]


def _in_form(bytes_per_unit: float, form: MemoryForm | None, risk: float) -> dict[str, Any] | None:
    if form is None or not math.isfinite(bytes_per_unit):
        return None
    advice: dict[str, Any] = {"limit": bytes_per_unit * form.node_units, "risk": risk}
    if form.option:
        advice["option"] = form.option.format(math.ceil(bytes_per_unit / MIB))
    return advice
