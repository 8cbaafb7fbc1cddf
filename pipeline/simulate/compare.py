"""What a site would gain: its logged jobs, rescheduled under other policies, estimates and what-ifs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jobcast import progress
from jobcast.errors import JobcastError
from jobcast.files import replacing
from jobcast.forecasting.sizing import NodeCluster, capacity
from jobcast.ingest.writing import write_csv
from jobcast.jobs import Floats
from jobcast.main_unit import GPU
from jobcast.pipeline.forecast.site import Site, has_io
from jobcast.pipeline.simulate.baseline import SOFT_LIMITS, Baseline
from jobcast.pipeline.simulate.estimator import Estimator
from jobcast.pipeline.simulate.fitting import with_logged_gpus
from jobcast.pipeline.simulate.gains import RUNS, Gain, gain_of
from jobcast.pipeline.simulate.scenarios import Runs, Scenario
from jobcast.pipeline.simulate.what_ifs import Resize, TimeLimit, WhatIf
from jobcast.settings.forecast import Cluster
from jobcast.settings.training import TrainingSettings
from jobcast.simulation.bandwidth import Minutes, fit_threshold, true_bandwidth
from jobcast.simulation.schedules import io_shares, logged_workload, measure_schedule
from jobcast.simulation.workload import POLICIES, Policy, Workload, policy_named

# By default, the runs of one schedule together have about this many jobs at most.
_JOBS_IN_ALL_RUNS, _FEWEST_RUNS = 2_500_000, 3
_BASELINE = "easy", "request", None


@dataclass(frozen=True)
class Schedule:
    """`figures` and `jobs` are of the run with exact estimates. `gain` is against the baseline."""

    policy: str
    estimates: str
    figures: dict[str, float]
    jobs: pd.DataFrame
    gain: Gain | None = None
    what_if: str | None = None

    @property
    def is_baseline(self) -> bool:
        return (self.policy, self.estimates, self.what_if) == _BASELINE

    def to_json(self) -> dict[str, Any]:
        names = {"policy": self.policy, "estimates": self.estimates}
        return names | self.figures | {"what_if": self.what_if, "gain": self.gain and self.gain.to_json()}


@dataclass(frozen=True)
class Comparison:
    """`logged` is what the site's own scheduler did with the same jobs. `schedules` have no what-if."""

    capacity_cpus: int
    io_limit_bytes_per_second: float | None
    logged: dict[str, float]
    schedules: list[Schedule]
    notes: list[str]
    baseline: Baseline
    baseline_figures: dict[str, float]
    what_ifs: list[Schedule]

    @property
    def capacity(self) -> int:
        """In the baseline's unit."""
        return capacity(self.baseline.fit.cluster, self.baseline.unit)

    def to_json(self) -> dict[str, Any]:
        return {
            "capacity_cpus": self.capacity_cpus,
            "unit": self.baseline.unit.name,
            "capacity": self.capacity,
            "io_limit_bytes_per_second": self.io_limit_bytes_per_second,
            "logged": self.logged,
            "schedules": [schedule.to_json() for schedule in self.schedules],
            "notes": self.notes,
            **self.baseline.to_json(),
            "what_ifs": [schedule.to_json() for schedule in self.what_ifs],
        }


def compare_schedules(
    site: Site,
    policies: Sequence[str],
    estimates: Sequence[str],
    training: TrainingSettings,
    what_ifs: Sequence[WhatIf] = (),
    fit: bool = False,
    runs: int | None = None,
    soft_estimates: Sequence[str] | None = None,
    soft_limits: Policy = SOFT_LIMITS,
    soft_partitions: Sequence[str] = (),
) -> Comparison:
    """With no `policies`, all that apply. An estimate is `request`, `actual`, a model, or a file.

    `soft_estimates` take the place of `estimates` under soft limits, which change nothing with requests.
    """
    estimator = Estimator(site, training, soft_partitions)
    ran, limit = estimator.ran, _io_limit(site)
    chosen = [*map(policy_named, policies)] or [p for p in POLICIES.values() if limit or not p.counts_io]
    chosen = [soft_limits if policy.soft_limits else policy for policy in chosen]
    if limit is None and any(policy.counts_io for policy in chosen):
        raise JobcastError(f"io-aware needs the bytes that jobs read or wrote, and {site.name} has too few.")
    for name in estimates:
        estimator.check(name)
    runs = runs or int(np.clip(_JOBS_IN_ALL_RUNS // len(ran), _FEWEST_RUNS, RUNS))
    cluster = _cluster_for(what_ifs, estimator)
    baseline = Baseline.of(ran, cluster, estimator.requests, fit, runs, unit=site.unit)
    changed = [Scenario(ran, baseline.fit, baseline.runs.workload, what_if) for what_if in what_ifs]
    notes = [note for scenario in changed for note in scenario.notes]
    if site.unit is GPU and (guessed := site.size_note(cluster)):
        notes.append(guessed)
    schedules = []
    for name in dict.fromkeys([*estimates, *(soft_estimates or ())]):
        own = [p for p in chosen if name in ((p.soft_limits and soft_estimates) or estimates)]
        rates = estimator.bandwidth(name) if any(p.counts_io for p in own) else np.zeros(len(ran))
        shares = io_shares(rates, limit, site.settings.isolate_heavy_jobs)
        for scenario, policy in product((baseline.scenario, *changed), own):
            done = baseline.runs
            if (policy.name, name, scenario.label) != _BASELINE:
                seconds = estimator.runtimes(name, policy)
                if policy.soft_limits and (seconds >= estimator.requests).all():
                    notes.append(
                        f"With {name}, no job gets a soft limit, so soft-limits is the same as easy."
                    )
                stage = ", ".join(
                    filter(None, [f"Scheduling under {policy.name} with {name}", scenario.label])
                )
                with progress.stage(stage):
                    done = scenario.run(scenario.workload(seconds, shares), policy, runs)
            gain = gain_of(done.waits, baseline.runs.waits, baseline.runs.workload, widths=baseline.widths)
            if dropped := (np.isnan(done.waits[0]) & np.isfinite(baseline.runs.waits[0])).sum():
                gain = None
                notes.append(f"{scenario.label}: {dropped:,} more jobs never start, so no gain is given.")
            figures, table = _figures(ran, done, limit), _table(ran, done, policy.name, name, scenario.label)
            schedules.append(Schedule(policy.name, name, figures, table, gain, scenario.label))
    figures = _figures(ran, baseline.runs, limit)
    if never := figures["never_started"]:
        estimator.notes.append(
            f"{never:,} jobs never start, because they are too large or too long for the cluster's description."
        )
    return Comparison(
        cluster.cpus,
        limit,
        _measured(ran, baseline.runs.workload, ran["start"].to_numpy(), limit),
        [schedule for schedule in schedules if not schedule.what_if],
        list(dict.fromkeys(estimator.notes + notes)),
        baseline,
        figures,
        [schedule for schedule in schedules if schedule.what_if],
    )


def write_schedules(schedules: Sequence[Schedule], path: Path) -> None:
    table = pd.concat([schedule.jobs for schedule in schedules], ignore_index=True)
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        write_csv(table, file)


def _cluster_for(what_ifs: Sequence[WhatIf], estimator: Estimator) -> Cluster:
    """To try other GPUs, the unchanged cluster must count its own. A mistaken size is found before any run."""
    ran, cluster = estimator.ran, estimator.cluster
    changes = [change for what_if in what_ifs for change in what_if if not isinstance(change, TimeLimit)]
    if any(change.in_nodes for change in changes) and not isinstance(cluster, NodeCluster):
        raise JobcastError(
            "A what-if in nodes needs a log that gives sizes only in nodes. Give this one in CPUs or GPUs."
        )
    resizes = [change for change in changes if isinstance(change, Resize)]
    if any(resize.counted == "gpus" for resize in resizes):
        cluster = with_logged_gpus(cluster, logged_workload(ran, cluster, estimator.requests), ran)
    if cluster != estimator.cluster:
        estimator.notes.append(
            "Where the cluster's GPUs are not stated, it has the most that were in use at once."
        )
    for resize in resizes:
        resize.applied(cluster)
    return cluster


def _figures(ran: pd.DataFrame, done: Runs, limit: float | None) -> dict[str, float]:
    return _measured(ran, done.workload, done.workload.jobs["release"] + done.waits[0], limit)


def _measured(ran: pd.DataFrame, workload: Workload, starts: Floats, limit: float | None) -> dict[str, float]:
    """Adds the utilisation of GPUs where they are counted. A log with no other size has no other utilisation."""
    figures, started = measure_schedule(ran, workload, starts, limit), np.isfinite(starts)
    if started.any() and (gpus := workload.partitions["gpus"].sum()):
        jobs, starts = workload.jobs[started], starts[started]
        seconds = max((starts + jobs["runtime"]).max() - starts.min(), 1)
        figures["gpu_utilisation"] = float(jobs["gpus"] @ jobs["runtime"] / gpus / seconds)
        if ran[["nodes", "cpus", "allocated_cpus"]].isna().all(axis=None):
            figures["utilisation"] = figures["gpu_utilisation"]
    return figures


def _table(ran: pd.DataFrame, done: Runs, policy: str, estimates: str, what_if: str | None) -> pd.DataFrame:
    jobs = done.workload.jobs
    columns = {
        "job_id": ran["job_id"],
        "wait_seconds": done.waits[0],
        "policy": policy,
        "estimates": estimates,
        "submit": ran["submit"],
        "eligible": jobs["release"],
        "start": done.starts,
        "end": jobs["release"] + done.waits[0] + jobs["runtime"],
        "cpus": jobs["cpus"],
        "estimate_seconds": jobs["estimate"],
        "what_if": pd.Series(what_if, ran.index, dtype="str"),
        "gpus": ran["gpus"],
        "nodes": ran["nodes"],
    }
    return pd.DataFrame(columns)


def _io_limit(site: Site) -> float | None:
    """A comparison of policies is no forecast, so its threshold may be fitted to the whole log."""
    if not has_io(site.jobs):
        return None
    minutes = Minutes.between(site.jobs["start"].min(), site.latest)
    fitted = fit_threshold(true_bandwidth(site.jobs, site.series, minutes))
    return site.settings.threshold_bytes_per_second or fitted
