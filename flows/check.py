"""A site's regular check: pruning, its health, and a training if one is due."""

from jobcast.flows.reporting import RunLog, run_log, step
from jobcast.home import Home
from jobcast.pipeline.operations.health import check_health
from jobcast.pipeline.operations.upkeep import prune
from jobcast.store.health import Health


def logged_check(home: Home, site: str) -> None:
    """Pruning comes first, and a fault in it does not stop the rest: a training may fail, or even be killed."""
    with run_log("check", site) as log:
        try:
            counts = step("prune", lambda: prune(home, site))
            pruned = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
            log.info(f"Pruned {pruned or 'nothing'}.")
        finally:
            _check_and_train(log, home, site)


def _check_and_train(log: RunLog, home: Home, site: str) -> None:
    health = step("check health", lambda: check_health(home, site))
    log.info(f"Training, since {health.retrain}." if health.retrain else "No training is due.")
    try:
        if health.retrain:
            _train(home, site, health.retrain_targets)
    finally:
        _log_health(log, step("check health", lambda: check_health(home, site)) if health.retrain else health)


def _train(home: Home, site: str, targets: list[str] | None) -> None:
    # Most checks train nothing, and need not import the models.
    from jobcast.flows.train import train_flow

    train_flow(str(home.path), site, targets)


def _log_health(log: RunLog, health: Health) -> None:
    champions = ", ".join(f"{target} {champion}" for target, champion in health.champions.items())
    log.info(f"{health.jobs:,} jobs are stored. Champions: {champions or 'none'}.")
    for target, scores in health.live.items():
        accuracy = scores["mean_accuracy"] if "mean_accuracy" in scores else scores["accuracy"]
        log.info(f"The live accuracy of {target} is {100 * accuracy:.1f} % on {scores['jobs']:,.0f} jobs.")
    log.warning(*health.warnings)
