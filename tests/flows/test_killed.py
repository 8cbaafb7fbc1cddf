"""Flow runs that a kill left behind, in the real Prefect."""

import asyncio
from datetime import UTC, datetime

import pytest

from jobcast.flows.runtime import prefect_server
from jobcast.pipeline.operations.processes import free_port

pytestmark = pytest.mark.stack


async def leave_runs_and_end_them(home, url):
    from prefect import flow
    from prefect.client.orchestration import PrefectClient
    from prefect.client.schemas.objects import ConcurrencyOptions
    from prefect.states import Failed, Pending, Running, Scheduled

    from jobcast.flows.killed import LONGEST_RUN, end_overdue_runs, end_scheduled_runs

    async def start(deployment):
        run = await client.create_flow_run_from_deployment(deployment)
        if (await client.set_flow_run_state(run.id, Pending())).state.is_pending():
            await client.set_flow_run_state(run.id, Running())
        return run

    async def states(*runs):
        return [(await client.read_flow_run(run.id)).state.name for run in runs]

    async with PrefectClient(f"{url}/api", auth_string=f"admin:{home.password()}") as client:
        flow_id = await client.create_flow(by_hand := flow(lambda: None, name="work", retries=1))
        options = {
            "concurrency_limit": 1,
            "concurrency_options": ConcurrencyOptions(collision_strategy="CANCEL_NEW"),
        }
        poll, check = [await client.create_deployment(flow_id, name, tags=["t"], **options) for name in "ab"]
        killed, retrying = await start(poll), await start(check)
        await client.update_flow_run(retrying.id, empirical_policy={"retries": 1, "retry_delay": 999})
        await client.set_flow_run_state(retrying.id, Failed())
        alive = await client.create_flow_run(by_hand, state=Running())
        old = await client.create_flow_run(
            by_hand, state=Scheduled(scheduled_time=datetime.now(UTC) - LONGEST_RUN)
        )
        await client.set_flow_run_state(old.id, Running(), force=True)
        assert await states(await start(poll), await start(check)) == ["Cancelled", "Cancelled"]
        assert len(list(home.path.glob("prefect/concurrency_leases/*-*.json"))) == 2

        await end_scheduled_runs(client, "t")
        await end_overdue_runs(client)
        assert await states(killed, old, alive) == ["Crashed", "Crashed", "Running"]
        assert await states(await start(poll), await start(check)) == ["Running", "Running"]


def test_a_killed_run_is_ended_and_holds_up_no_later_one(home):
    with prefect_server(home, port := free_port(), scheduling=False) as server:
        server.wait_until_ready()
        asyncio.run(leave_runs_and_end_them(home, f"http://127.0.0.1:{port}"))
