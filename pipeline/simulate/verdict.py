"""What soft limits would gain at a site, for its report. Only recent jobs are read, so the cost is bounded."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jobcast.features.history import History
from jobcast.home import Home
from jobcast.jobs import Floats, Mask, Rows, is_queued, is_running, last_moments, wait_seconds
from jobcast.models.backfill import limits_set, soft_limits
from jobcast.models.contract import DEFAULT_RUNTIME_SECONDS, RefitSchedule, requested
from jobcast.models.replay import replay
from jobcast.pipeline.forecast.site import Site
from jobcast.pipeline.simulate.baseline import EASY, Baseline, soft_partitions, soft_policy
from jobcast.pipeline.simulate.fitting import MOST_OUT_SHARE, Fit
from jobcast.pipeline.simulate.gains import RUNS, widest
from jobcast.pipeline.simulate.nearness import HARDLY_QUEUES
from jobcast.pipeline.simulate.scenarios import Scenario
from jobcast.pipeline.training.contest import new_model
from jobcast.prediction import Prediction
from jobcast.reports.gains import Loser, NoGainKnown, Range, SoftLimitGain
from jobcast.settings import SiteSettings
from jobcast.settings.training import TrainingSettings
from jobcast.store.database import open_database
from jobcast.store.jobs import load_jobs
from jobcast.targets import RUNTIME

# The earlier of the loaded jobs train the model and fill the simulated queue. The later ones are counted.
LOADED_JOBS, COUNTED_SHARE, FIT_JOBS = 30_000, 2 / 3, 5_000
LEAST_JOBS, LEAST_USER_JOBS = 100, 20
LEAST_MEAN_WAIT_SECONDS, NOTICED_SECONDS = 60, 600
_STRETCHES, _RESAMPLES = 20, 200
# A user clearly loses whose mean wait grows by this share and by a minute, and grows in nine runs of ten.
_CLEAR_LOSS, _CLEAR_LOSS_SECONDS, _OF_RUNS = 0.1, 60, 0.9


def soft_limit_verdict(home: Home, name: str, family: str) -> SoftLimitGain | NoGainKnown:
    site = Site.of(home, name, load_jobs(open_database(home), name, latest=LOADED_JOBS))
    left = last_moments(site.jobs)[~is_queued(site.jobs)]
    if len(left) >= LOADED_JOBS:
        site = replace(site, complete_since=left.min())
    return soft_limit_gain(site, family, home.settings.site(name))


def soft_limit_gain(site: Site, family: str, settings: SiteSettings) -> SoftLimitGain | NoGainKnown:
    history, policy = History(site.jobs), soft_policy(settings)
    rows = np.flatnonzero((history.end >= history.start) | is_running(history.table))
    is_late = np.arange(len(rows)) >= len(rows) - round(COUNTED_SHARE * len(rows))
    recent = is_late & (history.jobs.submit[rows] >= site.complete_since)
    counted, ran = recent & np.isfinite(history.end[rows]), _as_simulated(history.table.take(rows), site)
    if reason := _obstacle(ran[counted], family):
        return NoGainKnown(reason)
    cluster = site.cluster(site.jobs)
    requests = requested(RUNTIME, history.jobs, DEFAULT_RUNTIME_SECONDS)[rows]
    baseline = Baseline.of(ran, cluster, requests, True, RUNS, counted, site.unit)
    waited = np.nansum(baseline.runs.waits[:, counted], axis=1)
    may_lack_jobs = baseline.relative_only and baseline.idle_share > MOST_OUT_SHARE
    if not baseline.nearness or baseline.nearness.hardly_queues or may_lack_jobs or not waited.all():
        return NoGainKnown("The simulation does not form this site's queue.", tuple(baseline.sentences()))
    limits, runtime = requests.copy(), _predicted(history, rows[recent], family, settings.training)
    soft = soft_limits(runtime, history.jobs.take(rows[recent]), cluster)
    limits[recent] = limits_set(
        soft, ran[recent], requests[recent], policy.poll_seconds, soft_partitions(settings)
    )
    old, scenarios = baseline.runs.waits, [baseline.scenario]
    if baseline.fit.parts():
        # Neither cluster is the real one, so the ranges hold both, if both form a queue.
        described = Scenario(ran, Fit(cluster), baseline.runs.workload)
        waits = described.run(described.workload(requests), EASY, RUNS).waits
        if (np.nansum(waits[:, counted], axis=1) >= HARDLY_QUEUES * waited).all():
            old, scenarios = np.concatenate([old, waits]), [*scenarios, described]
    new = np.concatenate([each.run(each.workload(limits), policy, RUNS).waits for each in scenarios])
    return _summary(family, ran, baseline, old, new, counted & np.isfinite(old + new).all(axis=0))


def _as_simulated(ran: pd.DataFrame, site: Site) -> pd.DataFrame:
    """A running job holds its CPUs until the log ends. Before `complete_since` the machine held jobs that were not
    loaded, so no job may start earlier then than it really did."""
    earliest = np.minimum(ran["start"], site.complete_since if np.isfinite(site.complete_since) else np.nan)
    ran = ran.assign(eligible=np.fmax(ran["eligible"], earliest), end=ran["end"].fillna(site.latest))
    return ran.reset_index(drop=True)


def _summary(
    family: str, ran: pd.DataFrame, baseline: Baseline, old: Floats, new: Floats, counted: Mask
) -> SoftLimitGain | NoGainKnown:
    """`old` and `new` are the waits without and with soft limits. The baseline's own runs come first."""
    old, new = old[:, counted], new[:, counted]
    if not (mean := _range(old, new)):
        return NoGainKnown("No job waits in the simulation.", tuple(baseline.sentences()))
    wide, longest = (
        widest(baseline.widths[counted]),
        new.max(axis=1) / old.max(axis=1) - 1,
    )
    users, losers = _losers(ran["user"][counted], old, new)
    return SoftLimitGain(
        model=family,
        jobs=old.shape[1],
        span_seconds=float(np.ptp(ran["submit"][counted])),
        runs=len(old),
        mean_wait=mean,
        widest_jobs=int(wide.sum()),
        widest_mean_wait=_range(old[:, wide], new[:, wide]),
        longest_wait=Range(float(longest.min()), float(longest.max())),
        sooner_share=float((new < old - NOTICED_SECONDS).mean()),
        later_share=float((new > old + NOTICED_SECONDS).mean()),
        users=users,
        least_user_jobs=LEAST_USER_JOBS,
        losers=losers,
        is_near=not baseline.relative_only,
        mean_wait_seconds=(float(old[:RUNS].mean()), float(new[:RUNS].mean())),
        basis=baseline.sentences(),
    )


def _obstacle(jobs: pd.DataFrame, family: str) -> str | None:
    if len(jobs) < LEAST_JOBS:
        return f"That takes {LEAST_JOBS} finished jobs after those that the model learns from."
    if not (jobs["requested_seconds"] > 0).any():
        return "Recent jobs have no time limits, so there is none for soft limits to lower."
    if (mean := np.nan_to_num(wait_seconds(jobs)).mean()) < LEAST_MEAN_WAIT_SECONDS:
        return (
            f"There is little to gain: in the log, {len(jobs):,} recent jobs waited {mean:.0f} s on average."
        )
    if family == "request":
        return "No model predicts runtimes better than the requests."
    return None


def _predicted(history: History, rows: Rows, family: str, training: TrainingSettings) -> Prediction:
    """Training's holdout is too short for a queue, and at a busy site only a sample. So the model is fitted once
    more, on earlier jobs only. The champion itself has learned how these jobs ended."""
    model = new_model(family, RUNTIME, training)
    once = RefitSchedule(every=len(history), window=min(model.refit_schedule.window, FIT_JOBS))
    schedule = None if model.is_baseline else once
    return replay(model, history, rows, schedule, training.ingest_lag_seconds).prediction


def _range(old: Floats, new: Floats) -> Range | None:
    """Of the change in the mean wait. Other weeks would give another gain, so stretches of jobs are resampled."""
    if not old.sum(axis=1).all():
        return None
    firsts = np.unique(np.arange(_STRETCHES) * old.shape[1] // _STRETCHES)
    drawn = np.random.default_rng(0).integers(len(firsts), size=(_RESAMPLES, len(firsts)))
    before, after = (np.add.reduceat(waits, firsts, axis=1)[:, drawn].sum(axis=2) for waits in (old, new))
    return Range(*np.quantile(after[before > 0] / before[before > 0] - 1, [0.1, 0.9]).tolist())


def _losers(users: "pd.Series[str]", old: Floats, new: Floats) -> tuple[int, list[Loser]]:
    """How many users have enough jobs to tell, and those who clearly lose, by the time that they lose."""
    judged, found = 0, []
    for user, own in users.groupby(users).indices.items():
        if len(own) < LEAST_USER_JOBS:
            continue
        judged += 1
        before, after = old[:, own].mean(axis=1), new[:, own].mean(axis=1)
        added = (after - before).mean()
        if (
            added >= max(_CLEAR_LOSS * before.mean(), _CLEAR_LOSS_SECONDS)
            and (after > before).mean() >= _OF_RUNS
        ):
            change = (after - before) / np.maximum(before, _CLEAR_LOSS_SECONDS)
            ends = np.quantile(change, 0.1, method="higher"), np.quantile(change, 0.9, method="lower")
            found.append((added * len(own), Loser(str(user), len(own), Range(*ends))))
    return judged, [loser for _, loser in sorted(found, key=lambda each: -each[0])]
