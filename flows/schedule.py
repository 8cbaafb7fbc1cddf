"""The flows that `jobcast up` runs for each site, and the process that deploys and runs them.

Every run is a process of its own, so one site's failure touches no other. They import what they need when
they run, which keeps the idle scheduler small.
"""

import asyncio
import logging
from datetime import timedelta
from typing import Any

from prefect import flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from jobcast.flows.killed import end_overdue_runs, end_scheduled_runs
from jobcast.flows.reporting import run_log
from jobcast.home import Home
from jobcast.pipeline.operations.service import reachable_url, running_service
from jobcast.store.database import open_database
from jobcast.store.sites import site_names

TAG = "jobcast"
_RETRIES: dict[str, Any] = {"retries": 2, "retry_delay_seconds": 20}
_TIDY_SECONDS = 3600

log = logging.getLogger("jobcast.scheduler")


@flow(name="scheduled-ingest", flow_run_name="ingest {site}", **_RETRIES)
def scheduled_ingest(home: str, site: str) -> None:
    """Reads what is new in the site's sources."""
    from jobcast.flows.ingest import logged_ingest
    from jobcast.pipeline.ingest.sources import ingest_sources

    logged_ingest(site, lambda: ingest_sources(Home(home), site))


@flow(name="scheduled-slurm-poll", flow_run_name="poll {site}", **_RETRIES)
def scheduled_poll(home: str, site: str) -> None:
    """Reads Slurm, predicts the new and changed jobs, and makes the changes that the site allows."""
    from jobcast.flows.slurm import logged_poll

    logged_poll(Home(home), site, running_service(Home(home)))


@flow(name="scheduled-check", flow_run_name="check {site}", **_RETRIES)
def scheduled_check(home: str, site: str) -> None:
    """Prunes, scores what was served, and trains if that is due."""
    from jobcast.flows.check import logged_check

    logged_check(Home(home), site)


@flow(name="scheduled-forecast", flow_run_name="forecast {site}", **_RETRIES)
def scheduled_forecast(home: str, site: str) -> None:
    """Forecasts the queue's starts, IO and bursts."""
    from jobcast.flows.forecast import logged_forecast
    from jobcast.flows.slurm import logged_slurm_forecast
    from jobcast.pipeline.ingest.sources import refresh_traffic

    own = Home(home)
    # With the service down, the forecast fails on its usual address, and so marks the last one stale.
    url = running_service(own) or reachable_url(own.settings.service.host, own.settings.service.port)
    with run_log("forecast", site) as found:
        found.warning(*refresh_traffic(own, site))
        if own.settings.site(site).slurm is None:
            logged_forecast(found, own, site, url)
        else:
            logged_slurm_forecast(found, own, site, url)


def wanted_deployments(home: Home) -> dict[tuple[Any, str], int]:
    """For each flow and site, the seconds between runs. A site named in the settings needs no jobs yet."""
    stored, wanted = site_names(open_database(home)), {}
    for site in sorted({*stored, *home.settings.sites}):
        settings = home.settings.site(site)
        if settings.ingest.sources:
            wanted[scheduled_ingest, site] = settings.schedule.ingest_seconds
        if settings.slurm:
            wanted[scheduled_poll, site] = settings.schedule.ingest_seconds
        if site in stored:
            wanted[scheduled_check, site] = settings.schedule.check_seconds
            wanted[scheduled_forecast, site] = settings.schedule.forecast_seconds
    return dict(wanted)


class Scheduler:
    """Follows the sites and their settings, so that neither needs a restart."""

    def __init__(self, home: Home) -> None:
        self._path, self._poll_seconds = home.path, home.settings.up.poll_seconds
        self._runner = Runner(
            "jobcast", self._poll_seconds, prefetch_seconds=0, limit=home.settings.up.parallel_runs
        )
        self._deployed: dict[tuple[Any, str], int] = {}

    async def run(self) -> None:
        async with get_client() as client:
            await end_scheduled_runs(client, TAG)
        await self._deploy()
        chores = asyncio.create_task(self._follow()), asyncio.create_task(self._tidy())
        try:
            await self._runner.start()
        finally:
            for chore in chores:
                chore.cancel()

    async def _tidy(self) -> None:
        while True:
            try:
                async with get_client() as client:
                    await end_overdue_runs(client)
            except Exception as error:  # Prefect may be restarting.
                log.warning("Killed flow runs are left for later: %s", error)
            await asyncio.sleep(_TIDY_SECONDS)

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(self._poll_seconds)
            try:
                await self._deploy()
            except (
                Exception
            ) as error:  # A slip in the settings or a restarting database must not stop the rest.
                log.warning("The schedules stay as they are: %s", error)

    async def _deploy(self) -> None:
        wanted = await asyncio.to_thread(lambda: wanted_deployments(Home(self._path)))
        if wanted == self._deployed:
            return
        async with get_client() as client:
            names = {(scheduled.name, site) for scheduled, site in wanted}
            for old in await client.read_deployments():
                if TAG in old.tags and not any(name in old.tags and site == old.name for name, site in names):
                    await client.delete_deployment(old.id)
            for (scheduled, site), seconds in wanted.items():
                if self._deployed.get((scheduled, site)) == seconds:
                    continue
                deployment = await scheduled.ato_deployment(
                    site,
                    interval=timedelta(seconds=seconds),
                    parameters={"home": str(self._path), "site": site},
                    tags=[TAG, scheduled.name],
                    entrypoint_type=EntrypointType.MODULE_PATH,
                    # A run that falls due while the last is still going is dropped, not queued.
                    concurrency_limit=ConcurrencyLimitConfig(
                        limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
                    ),
                    paused=False,
                )
                await client.create_flow_run_from_deployment(await self._runner.aadd_deployment(deployment))
        self._deployed = wanted
