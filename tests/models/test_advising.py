from dataclasses import replace

import numpy as np
import pytest

from jobcast.features.history import History, Queries
from jobcast.jobs import Submissions, job_table
from jobcast.models.advising import NODE_MEMORY, advise
from jobcast.targets import GIB, RUNTIME
from support.queues import DAY, HOUR, NOW, between, finished

JOB = {"user": "ada", "name": "solve", "nodes": 2, "cpus": 8, "requested_memory_bytes": 64 * GIB}
FITS = {"mem_max_node_bytes": 4 * GIB}
CRASHED = {"state": "failed", "mem_max_node_bytes": GIB}
BRIEF = {"start": NOW - DAY - 25, "end": NOW - DAY, "mem_max_node_bytes": 3 * 2**20}
RAN_OUT = {"state": "out_of_memory", "mem_max_node_bytes": GIB, "requested_memory_bytes": 16 * GIB}


def advice_after(earlier, little_evidence=False, quantile=GIB, **job):
    """`earlier` say how each of the user's jobs differs from `JOB`, the oldest first."""
    jobs = [finished(str(at), (99 - at) * DAY) | JOB | own for at, own in enumerate(earlier)]
    queries = Queries(Submissions.of_records([JOB | job]), np.array([NOW]), np.zeros(1))
    prediction = replace(between(quantile, [quantile]), little_evidence=np.array([little_evidence]))
    return advise(NODE_MEMORY, prediction, queries, History(job_table(jobs)), 0.05)


@pytest.mark.parametrize(
    ("earlier", "job", "gibibytes"),
    [
        pytest.param([FITS], {}, 5.125, id="headroom, rounded up"),
        pytest.param([FITS], {"quantile": 8 * GIB}, 10.125, id="the model expects more"),
        pytest.param([FITS] + [{"mem_max_node_bytes": GIB}] * 9, {}, 5.125, id="the highest of ten"),
        pytest.param([FITS] + [{"name": "plot", "mem_max_node_bytes": 1}] * 30, {}, 5.125, id="among others"),
        pytest.param([FITS] + [CRASHED] * 10, {}, 5.125, id="before ten crashes"),
        pytest.param([FITS] + [BRIEF] * 10, {}, 5.125, id="before ten jobs of seconds"),
        pytest.param([FITS, CRASHED | {"mem_max_node_bytes": 8 * GIB}], {}, 10.125, id="a crash held more"),
        pytest.param([FITS], {"name": "new"}, 5.125, id="the same request under a new name"),
        pytest.param([FITS], {"nodes": 1}, 10.125, id="fewer nodes"),
        pytest.param([FITS], {"nodes": None}, 10.125, id="perhaps one node"),
        pytest.param(
            [FITS | {"nodes": 1, "mem_max_bytes": 16 * GIB}],
            {"nodes": None},
            20.125,
            id="spread over more nodes than it asked for",
        ),
        pytest.param([FITS], {"cpus": 16}, 10.125, id="more CPUs on a node"),
        pytest.param([FITS, {"end": NOW - 98 * DAY + 2}], {}, 5.125, id="a crash before any sample"),
        pytest.param([FITS, {"mem_max_node_bytes": 20 * GIB, "end": NOW}], {}, 5.125, id="not yet ended"),
        pytest.param([FITS, RAN_OUT], {}, 20.125, id="ran out with 8 GiB a node"),
        pytest.param([RAN_OUT | {"mem_max_node_bytes": None}, FITS], {}, 20.125, id="ran out unmeasured"),
    ],
)
def test_memory_advice_holds_what_similar_jobs_needed(earlier, job, gibibytes):
    found = advice_after(earlier, **job)
    assert found.limit[0] == gibibytes * GIB
    assert not found.may_exceed_request[0]


@pytest.mark.parametrize(
    ("earlier", "job"),
    [
        pytest.param([FITS], {"little_evidence": True}, id="little evidence"),
        pytest.param([RAN_OUT], {"little_evidence": True, "requested_memory_bytes": GIB}, id="nor more"),
        pytest.param([FITS], {"requested_memory_bytes": 12 * GIB}, id="saves little"),
        pytest.param([FITS], {"name": "new", "requested_memory_bytes": 900 * GIB}, id="nothing similar"),
        pytest.param([FITS], {"name": "new", "requested_memory_bytes": None}, id="a new job, all memory"),
        pytest.param([CRASHED, CRASHED | {"state": "cancelled"}], {}, id="none ran to its end"),
        pytest.param([BRIEF] * 10, {}, id="only jobs of seconds"),
        pytest.param([FITS, {"mem_max_bytes": GIB}, FITS], {}, id="only the whole job's memory"),
        pytest.param([FITS | {"name": "plot"}, {}], {}, id="only other jobs were measured"),
        pytest.param(
            [FITS, RAN_OUT | {"requested_memory_bytes": None}], {}, id="ran out of an unknown amount"
        ),
        pytest.param([FITS], {"quantile": 900 * GIB}, id="an upper bound over the request"),
    ],
)
def test_there_is_no_memory_advice_that_the_log_does_not_support(earlier, job):
    found = advice_after(earlier, **job)
    assert np.isnan(found.limit[0])
    assert not found.may_exceed_request[0]


@pytest.mark.parametrize("gibibytes", [4, 16])
def test_a_job_that_asks_for_no_more_than_ran_out_is_told_to_ask_for_twice_that(gibibytes):
    found = advice_after([FITS, RAN_OUT], requested_memory_bytes=gibibytes * GIB)
    assert found.limit[0] == 16.125 * GIB
    assert found.may_exceed_request[0]


def test_a_job_that_may_reach_its_time_limit_is_told_so():
    jobs = Submissions.of_records([{"requested_seconds": limit} for limit in (HOUR, 1.1 * HOUR, None)])
    queries = Queries(jobs, np.zeros(3), np.zeros(3))
    found = advise(RUNTIME, between(HOUR, [HOUR] * 3), queries, History(job_table([])), 0.05)
    assert found.may_exceed_request.tolist() == [True, False, False]
    assert np.isnan(found.limit).tolist() == [True, True, False]
