"""What every gain is measured against: `easy` on requests, and how far that can be trusted."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from jobcast import progress
from jobcast.forecasting.sizing import counted_unit, cpu_noun
from jobcast.jobs import Floats, Mask, column_array
from jobcast.main_unit import CORE, GPU, MainUnit
from jobcast.pipeline.simulate.fitting import LEAST_JOBS, MOST_OUT_SHARE, Fit, fit_cluster, logged_waits
from jobcast.pipeline.simulate.gains import perturbed_waits
from jobcast.pipeline.simulate.nearness import Nearness
from jobcast.pipeline.simulate.outages import Outages
from jobcast.pipeline.simulate.scenarios import Runs, Scenario
from jobcast.settings import SiteSettings
from jobcast.settings.forecast import Cluster
from jobcast.simulation.schedules import logged_workload
from jobcast.simulation.workload import POLICIES, Policy

EASY, SOFT_LIMITS = POLICIES["easy"], POLICIES["soft-limits"]


def soft_policy(settings: SiteSettings) -> Policy:
    """Soft limits as this site's settings would have them."""
    delay_seconds = settings.slurm.soft_limit_max_delay_seconds if settings.slurm else None
    return replace(
        SOFT_LIMITS,
        poll_seconds=settings.schedule.ingest_seconds,
        max_delay_seconds=delay_seconds or SOFT_LIMITS.max_delay_seconds,
    )


def soft_partitions(settings: SiteSettings) -> list[str]:
    """Empty if soft limits are for all partitions."""
    return settings.slurm.soft_limit_partitions if settings.slurm else []


@dataclass(frozen=True)
class Baseline:
    """`nearness` is of the cluster that `runs` used, and `unfitted` of the cluster as described.

    Both are None if no job starts. `idle_share` of the CPUs were idle for a day or more while jobs waited for them.
    `unit` is the site's main unit if `runs` counted it, and otherwise cores.
    """

    tried_fit: bool
    fit: Fit
    scenario: Scenario
    runs: Runs
    nearness: Nearness | None
    unfitted: Nearness | None
    idle_share: float
    unit: MainUnit = CORE

    @classmethod
    def of(
        cls,
        ran: pd.DataFrame,
        cluster: Cluster,
        requests_seconds: Floats,
        try_fit: bool,
        runs: int,
        counted: Mask | None = None,
        unit: MainUnit = CORE,
    ) -> Self:
        plain, fit = logged_workload(ran, cluster, requests_seconds), Fit(cluster)
        counted = np.ones(len(ran), dtype=bool) if counted is None else counted
        logged = logged_waits(plain, ran)[counted]
        if try_fit:
            with progress.stage("Fitting the cluster to the log"):
                fit = fit_cluster(cluster, plain, ran)
        with progress.stage("Scheduling under easy with request"):
            scenario = Scenario(ran, fit, plain)
            done = scenario.run(scenario.workload(requests_seconds), EASY, runs)
            nearness = unfitted = Nearness.of(done.waits[0, counted], logged)
            if fit.parts():
                unfitted = Nearness.of(perturbed_waits(plain, EASY, 1)[0, counted], logged)
        idle_share = Outages.fit(done.workload, column_array(ran, "start"), shortest_hours=24).share
        return cls(
            try_fit, fit, scenario, done, nearness, unfitted, idle_share, counted_unit(fit.cluster, unit)
        )

    @property
    def relative_only(self) -> bool:
        return bool(self.nearness and self.nearness.verdict == "far")

    @property
    def widths(self) -> Floats:
        """How wide each job is."""
        widths: Floats = self.runs.workload.jobs["gpus" if self.unit is GPU else "cpus"]
        return widths

    def sentences(self) -> list[str]:
        """First how near it is, then what was fitted, and then any doubt about the log."""
        if not (self.nearness and self.unfitted):
            return ["No job starts on the cluster as it is described."]
        sentences = [self.nearness.sentence()]
        if parts := self.fit.parts():
            sentences.append(f"Fitted to the log: {'; '.join(parts)}.")
        elif not self.tried_fit:
            sentences.append("The cluster is as described, with nothing fitted to the log.")
        elif len(self.runs.starts) < LEAST_JOBS:
            sentences.append(f"Nothing is fitted, since that takes {LEAST_JOBS} jobs.")
        elif self.nearness.verdict != "unknown":
            sentences.append(
                "Nothing is fitted, since no cap, priority or capacity over time brought it nearer."
            )
        rules_explain_it = self.nearness.verdict == "near" and not self.fit.outages
        if self.idle_share > MOST_OUT_SHARE and not rules_explain_it:
            noun = "GPU" if self.unit is GPU else cpu_noun(self.fit.cluster)
            sentences.append(
                f"In the log, {100 * self.idle_share:.0f} % of the {noun}s stood idle for a day or more while jobs "
                "waited for them. It may hold only some of the machine's jobs, and then its queue cannot be "
                "simulated. Or the cluster has partitions or limits that its description lacks."
            )
        return sentences

    def to_json(self) -> dict[str, Any]:
        return {
            "nearness": self.nearness
            and self.nearness.to_json() | {"explanation": " ".join(self.sentences())},
            "relative_only": self.relative_only,
            "cluster": "fitted" if self.fit.parts() else "described",
            "fitted": self.fit.to_json() if self.tried_fit else None,
            "nearness_unfitted": self.unfitted and self.unfitted.to_json(),
        }
