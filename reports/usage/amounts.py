"""What each job held, left idle, lost and cost over its whole run."""

import numpy as np
import pandas as pd

from jobcast.idle import IDLE_COLUMNS, Activity
from jobcast.jobs import Floats, column_array, queues_in_force, runtime_seconds
from jobcast.main_unit import UNITS
from jobcast.settings.prices import Prices, Rates
from jobcast.targets import GIB

FAILED_STATES = ("failed", "out_of_memory", "node_fail")
_JOULES_IN_A_KWH = 3.6e6

AMOUNT_COLUMNS = (
    *IDLE_COLUMNS,
    *("state", "nodes", "requested_memory_bytes", "energy_joules"),
    *("queue", "allocated_queue", "gpu_type", "allocated_gpu_type"),
)
AMOUNTS = (
    *(f"{kind}{unit.key}" for kind in ("", "failed_", "timeout_") for unit in UNITS.values()),
    *(f"{kind}_{name}_hours" for kind in ("measured", "idle") for name in ("core", "gpu")),
    *(f"metered_{unit.key}" for unit in UNITS.values()),
    *("memory_gib_hours", "energy_kwh", "cost", "idle_cost", "lost_cost"),
)
# The amount that each price is for.
_PRICED = {
    "core_hour": "core_hours",
    "gpu_hour": "gpu_hours",
    "node_hour": "node_hours",
    "memory_gib_hour": "memory_gib_hours",
    "kwh": "energy_kwh",
}


def job_amounts(jobs: pd.DataFrame, prices: Prices) -> dict[str, Floats]:
    """The `AMOUNTS` that any of the jobs has. NaN is unknown. A job that still runs needs the present as its `end`.

    `measured_` hours are those whose use is known, and `metered_` hours those whose energy is.
    """
    hours, state = runtime_seconds(jobs) / 3600, jobs["state"]
    has_state = np.where(state.notna(), 1.0, np.nan)
    failed, timed_out = has_state * state.isin(FAILED_STATES), has_state * (state == "timeout")
    activity, energy = Activity.of_table(jobs), column_array(jobs, "energy_joules") / _JOULES_IN_A_KWH
    amounts = {
        "memory_gib_hours": hours * column_array(jobs, "requested_memory_bytes") / GIB,
        "energy_kwh": energy,
        "idle_core_hours": activity.idle_core_hours,
        "idle_gpu_hours": activity.idle_gpu_hours,
    }
    for unit in UNITS.values():
        held = amounts[unit.key] = hours * unit.held(jobs)
        amounts[f"failed_{unit.key}"] = held * np.asarray(failed)
        amounts[f"timeout_{unit.key}"] = held * np.asarray(timed_out)
        amounts[f"metered_{unit.key}"] = np.where(np.isnan(energy), np.nan, held)
        if (idle := amounts.get(f"idle_{unit.key}")) is not None:
            amounts[f"measured_{unit.key}"] = np.where(np.isnan(idle), np.nan, held)
    if prices.are_given:
        rates = _rates(jobs, prices)
        amounts["cost"] = _known_sum([rates[price] * amounts[name] for price, name in _PRICED.items()])
        amounts["idle_cost"] = _known_sum(
            [rates[f"{name}_hour"] * amounts[f"idle_{name}_hours"] for name in ("core", "gpu")]
        )
        amounts["lost_cost"] = amounts["cost"] * np.asarray(failed + timed_out)
    return {name: values for name, values in amounts.items() if not np.isnan(values).all()}


def _rates(jobs: pd.DataFrame, prices: Prices) -> dict[str, Floats]:
    """Each job's prices, or NaN. A queue's beat the site's, and a GPU type's beats the `gpu_hour` beside it."""
    rates = {price: np.full(len(jobs), np.nan) for price in _PRICED}
    queues, gpu_types = queues_in_force(jobs), jobs["allocated_gpu_type"].fillna(jobs["gpu_type"])
    tables: list[tuple[str | None, Rates]] = [(None, prices), *prices.queues.items()]
    for queue, own in tables:
        applies = np.full(len(jobs), True) if queue is None else (queues == queue).to_numpy()
        for price, values in rates.items():
            if (rate := getattr(own, price)) is not None:
                values[applies] = rate
        for gpu_type, rate in own.gpu_types.items():
            rates["gpu_hour"][applies & (gpu_types == gpu_type).to_numpy()] = rate
    return rates


def _known_sum(parts: list[Floats]) -> Floats:
    return np.where(np.isnan(parts).all(axis=0), np.nan, np.nansum(parts, axis=0))
