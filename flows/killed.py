"""Flow runs that a kill left unfinished in Prefect.

Prefect never deletes such a run. And while it counts as running, every later run of its deployment is cancelled.
"""

from datetime import UTC, datetime, timedelta

from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.states import Crashed

LONGEST_RUN = timedelta(days=7)

_BEGUN = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}


async def end_scheduled_runs(client: PrefectClient, tag: str) -> None:
    """For the scheduler's start, when none of the runs of the deployments with this tag can be alive."""
    ours = DeploymentFilter.model_validate({"tags": {"all_": [tag]}})
    await _mark_crashed(client, FlowRunFilter.model_validate(_BEGUN), ours)
    # A run that waited for its retry holds a slot too.
    for deployment in await client.read_deployments(deployment_filter=ours):
        if limit := deployment.global_concurrency_limit:
            await client.update_global_concurrency_limit(
                limit.name, GlobalConcurrencyLimitUpdate(active_slots=0)
            )


async def end_overdue_runs(client: PrefectClient) -> None:
    """Of a training inside a killed check, or of a killed `jobcast run`, only the age shows that it is dead."""
    overdue = _BEGUN | {"expected_start_time": {"before_": datetime.now(UTC) - LONGEST_RUN}}
    await _mark_crashed(client, FlowRunFilter.model_validate(overdue))


async def _mark_crashed(
    client: PrefectClient, runs: FlowRunFilter, deployments: DeploymentFilter | None = None
) -> None:
    for run in await client.read_flow_runs(flow_run_filter=runs, deployment_filter=deployments):
        await client.set_flow_run_state(run.id, Crashed(message="Its process was killed."), force=True)
