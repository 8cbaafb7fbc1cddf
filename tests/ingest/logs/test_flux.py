import json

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
