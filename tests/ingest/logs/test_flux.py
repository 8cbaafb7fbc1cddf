import json

import pytest

from support.inputs import T0, has, read


def test_flux_jobs():
    done = {
        "id": 2**63 + 1,
        "state": "INACTIVE",
        "result": "CANCELED",
        "t_submit": T0 + 0.5,
        "t_run": T0 + 1.0,
    }
    done |= {"t_cleanup": T0 + 3.0, "t_inactive": T0 + 4.0, "duration": 0.0, "ncores": 4, "username": "ann"}
    waiting = {
        "id": 58,
        "state": "DEPEND",
        "t_submit": T0,
        "duration": 60.0,
        "dependencies": ["after-success=f22"],
    }
    result = read(json.dumps({"jobs": [done, waiting]}))
    has(
        result.jobs[str(2**63 + 1)],
        state="cancelled",
        end=T0 + 3,
        requested_seconds=None,
        cpus=4,
        submit=T0 + 0.5,
    )
    has(result.jobs["58"], raw_id="ƒ21", state="pending", dependency="afterok:59", requested_seconds=60)
    assert result.batches[0].listing
    assert read(json.dumps(waiting, indent=2)).job == result.jobs["58"]


@pytest.mark.parametrize(
    ("dependency", "expected"),
    [
        *((f"after-success={other}", "afterok:59") for other in ("59", "ƒ22", "0x3b", "0000.0000.0000.003b")),
        ("after-finish=100", "afterany:100"),
        ("afternotok:f22", "afternotok:59"),
        ("begin-time=1700000000.000", "begin-time=1700000000.000"),
    ],
)
def test_a_dependency_names_a_job_in_any_of_fluxs_forms(dependency, expected):
    job = {"id": 1, "state": "DEPEND", "t_submit": T0, "dependencies": [dependency]}
    has(read(json.dumps(job)).job, dependency=expected)


def test_the_limit_in_force_follows_the_expiration():
    job = {"id": 1, "state": "RUN", "t_submit": T0, "t_run": T0, "duration": 60, "expiration": T0 + 600}
    has(
        read(json.dumps(job | {"queue": "q"})).job,
        requested_seconds=60,
        limit_seconds=600,
        allocated_queue="q",
    )
