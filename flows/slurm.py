"""The steps of a site that follows a live Slurm, as they show in Prefect."""

from collections import Counter

from jobcast.flows.ingest import log_ingests
from jobcast.flows.reporting import RunLog, run_log, step
from jobcast.home import Home
from jobcast.pipeline.slurm.poll import poll_slurm
from jobcast.pipeline.slurm.source import SlurmSource


def logged_poll(home: Home, site: str, url: str | None) -> None:
    with run_log("poll", site) as log:
        poll = step("read, predict and change", lambda: poll_slurm(home, site, url))
        log_ingests(log, site, poll.ingests)
        log.warning(*poll.notes)
        for reason, count in poll.given_back.items():
            log.info(f"{count:,} got their request back: {reason}.")
        if url is None:
            log.warning("The service is not running, so no job was predicted or changed.")
            return
        log.info(f"Jobs predicted: {poll.predicted:,}.")
        for outcome, count in poll.changes.items():
            (log.warning if outcome == "failed" else log.info)(f"Changes to jobs: {count:,} {outcome}.")
        for reason, count in Counter(poll.left_alone.values()).most_common():
            log.info(f"{count:,} left alone: {reason}.")


def logged_slurm_forecast(log: RunLog, home: Home, site: str, url: str) -> None:
    # A poll, which runs far more often, needs neither of these.
    from jobcast.flows.forecast import logged_forecast
    from jobcast.pipeline.slurm.starts import record_starts

    log_ingests(log, site, step("read Slurm", SlurmSource(home, site).pull))
    forecast = logged_forecast(log, home, site, url)
    step("record Slurm's own estimates", lambda: record_starts(home, forecast))
