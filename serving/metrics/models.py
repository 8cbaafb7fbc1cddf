"""Each site's models and health as Prometheus metrics."""

import time
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client.core import GaugeMetricFamily

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.models.registry.ledger import failures, ledger_path
from jobcast.serving.champions import Champions
from jobcast.store.database import DatabaseError, open_database
from jobcast.store.health import Health, latest_health


def failed_trainings(home: Home, site: str, health: Health | None) -> dict[str, str]:
    """A replica has no ledger of its own, and knows only what the last health check found."""
    return health.failed_targets if health and not ledger_path(home, site).exists() else failures(home, site)


def site_metrics(champions: Champions) -> Iterator[GaugeMetricFamily]:
    def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"jobcast_{name}", meaning, labels=["site", *labels])

    version = gauge("model_version", "The version being served; 0 for the fallback.", "target", "model")
    faults = gauge(
        "refresh_faults", "Parts (store, registry, a target's model) that the last refresh failed on."
    )
    jobs = gauge("jobs", "Jobs in the history that predictions read.")
    age = gauge("data_age_seconds", "Time since the latest submission or end in the logs.")
    live = gauge("live_score", "Scores of served predictions whose outcomes are known.", "target", "score")
    held_out = gauge("held_out_score", "The champion's scores when it was promoted.", "target", "score")
    starts = gauge(
        "start_score",
        "Scores of start times on the same jobs, by jobcast and by the scheduler.",
        "by",
        "score",
    )
    drift = gauge("drift", "Population stability index of recent jobs against earlier ones.", "column")
    failed = gauge("training_failed", "1 for a target whose latest training failed or was killed.", "target")
    stopped = gauge("soft_limits_stopped", "1 while soft limits are on but are not proved to work.")
    for site, state in list(champions.states.items()):
        for target, served in state.models.items():
            version.add_metric([site, target, served.model.name], served.version or 0)
        faults.add_metric([site], len(state.faults))
        jobs.add_metric([site], len(state.history))
        if len(state.history):
            age.add_metric([site], time.time() - state.history.latest_moment)
        health = None
        with suppress(JobcastError, DatabaseError):  # The store may have failed since the last refresh.
            health = None if "store" in state.faults else latest_health(open_database(champions.home), site)
        red = failed_trainings(champions.home, site, health)
        for target in sorted({*state.models, *red}):
            failed.add_metric([site, target], target in red)
        if health is None:
            continue
        stopped.add_metric([site], health.soft_limits_stopped)
        for family, scores in (live, health.live), (held_out, health.held_out), (starts, health.starts):
            for label, named in scores.items():
                for name, value in named.items():
                    family.add_metric([site, label, name], value)
        for column, index in health.drift.items():
            drift.add_metric([site, column], index)
    yield from (version, faults, jobs, age, live, held_out, starts, drift, failed, stopped)
