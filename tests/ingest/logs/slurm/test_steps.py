import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobcast.ingest import source as source_module
from jobcast.ingest.logs.slurm.hostlists import hosts
from support.inputs import MIB, T0, by_id, has, ingest, read, sacct, stored

TWO_NODES = {"NNodes": 2, "NodeList": "n[1-2]", "AllocCPUS": 8}


def step(name, tasks, start=10, end=70, job=7, **others):
    """`tasks` has the node and the peak MiB of each."""
    nodes, peaks = sorted({node for node, _ in tasks}), [peak for _, peak in tasks]
    row = {"JobID": f"{job}.{name}", "User": "", "Start": T0 + start, "End": T0 + end, "NTasks": len(tasks)}
    row |= {"NNodes": len(nodes), "NodeList": f"n[{','.join(map(str, nodes))}]"}
    usage = {"Tot": sum(peaks), "Max": max(peaks), "Min": min(peaks)}
    return row | {f"TRESUsageIn{kind}": f"fs/disk=1,mem={peak}M" for kind, peak in usage.items()} | others


def peaks(*rows, without=()):
    job = read(sacct(*({key: value for key, value in row.items() if key not in without} for row in rows))).job
    return tuple(job[name] / MIB if name in job else None for name in ("mem_max_bytes", "mem_max_node_bytes"))


BATCH = step("batch", [(1, 1)])
EVEN = step(0, [(1, 10)] * 4 + [(2, 10)] * 4)


@pytest.mark.parametrize(
    ("steps", "without", "expected"),
    [
        ([BATCH, step(0, [(1, 5), (2, 50)])], (), (56, 51)),
        ([BATCH, step(0, [(1, 9)], end=40), step(1, [(1, 5)], start=40)], (), (10, 10)),
        ([BATCH, step(0, [(1, 9)], end=41), step(1, [(1, 5)], start=40)], (), (15, 15)),
        ([step("batch", [(1, 9)]), step(0, [(2, 8)])], (), (17, 9)),
        ([step("batch", [(1, 9)]), step(0, [(2, 8)])], ("NodeList",), (17, 17)),
        ([BATCH, step("extern", [(1, 2), (2, 30)])], (), (33, 31)),
        # Nothing shows that the tasks were spread evenly, unless the batch step has its node's CPUs.
        ([BATCH, EVEN], (), (81, 71)),
        ([BATCH | {"AllocCPUS": 4}, EVEN], (), (81, 41)),
        ([BATCH | {"AllocCPUS": 4}, step(0, [(1, 10)] * 9 + [(2, 10)])], (), (101, 91)),
        ([step(0, [(1, 50), (1, 8), (2, 8)])], (), (66, 58)),
        ([step(0, [(1, 50), (1, 8), (2, 8)])], ("TRESUsageInMin",), (66, 66)),
        ([EVEN | {"MaxRSS": "10M"}], ("TRESUsageInTot", "TRESUsageInMax"), (80, 70)),
        # A total or a mean that is below one task's peak is not a sum of peaks.
        ([step(0, [(1, 50), (2, 8)], TRESUsageInTot="mem=9M")], (), (100, 50)),
        ([step(0, [(1, 50)], AveRSS="9M", MaxRSS="50M")], ("TRESUsageInTot", "TRESUsageInMax"), (50, 50)),
        ([BATCH, EVEN, EVEN], (), (81, 71)),
        ([BATCH, EVEN, {"JobID": "7.1", "End": T0 + 11}], (), (81, 71)),
    ],
)
def test_peaks(steps, without, expected):
    assert peaks(TWO_NODES, *steps, without=without) == expected


@pytest.mark.parametrize(
    ("steps", "without"),
    [
        pytest.param([BATCH], (), id="the other node was not measured"),
        pytest.param([BATCH, step(1, [(2, 5)])], (), id="a step is missing"),
        pytest.param([BATCH, EVEN, {"JobID": "7.1"}], (), id="a long step was not measured"),
        pytest.param([EVEN | {"MaxRSS": "9M"}], ("TRESUsageInTot", "NTasks"), id="only one task is known"),
        pytest.param([EVEN | {"End": ""}, step(1, [(2, 5)])], (), id="a step has no end"),
    ],
)
def test_a_nodes_peak_is_unknown_where_the_record_cannot_support_it(steps, without):
    total, on_node = peaks(TWO_NODES, *steps, without=without)
    assert total > 0
    assert on_node is None


_TASKS = st.lists(st.tuples(st.integers(1, 3), st.integers(1, 99)), min_size=1, max_size=5)
_STEPS = st.lists(st.tuples(_TASKS, st.integers(10, 14), st.integers(1, 3)), min_size=1, max_size=4)


@settings(max_examples=40)
@given(
    _STEPS,
    st.integers(1, 99),
    st.sets(st.sampled_from(["NodeList", "TRESUsageInMin", "TRESUsageInMax", "NTasks"])),
    st.randoms(),
)
def test_no_peak_is_below_the_truth_in_any_order_of_rows(steps, batch, without, chance):
    def held(moment, nodes):
        running = (tasks for tasks, start, length in steps if start <= moment < start + length)
        return sum(peak for tasks in [[(1, batch)], *running] for node, peak in tasks if node in nodes)

    rows = [step(n, tasks, start, start + length) for n, (tasks, start, length) in enumerate(steps)]
    rows += [{"NNodes": 3}, step("batch", [(1, batch)])]
    chance.shuffle(rows)
    total, on_node = peaks(*rows, without=without)
    fullest = max(held(moment, [node]) for moment in range(10, 18) for node in (1, 2, 3))
    assert total == max(held(moment, [1, 2, 3]) for moment in range(10, 18))
    assert fullest <= on_node <= total


def test_steps_find_their_job_in_another_batch(home, monkeypatch):
    rows = [{"JobID": n, "NNodes": 1} for n in range(6)]
    rows += [step(name, [(1, n + 1)], job=n) for name in ("batch", 0, 1) for n in range(6)]
    random.Random(0).shuffle(rows)
    chunks = source_module.Source.chunks
    monkeypatch.setattr(source_module, "BLOCK_CHARACTERS", 900)
    monkeypatch.setattr(
        source_module.Source, "chunks", lambda self, size=300, **rest: chunks(self, size, **rest)
    )
    assert ingest(home, sacct(*rows)).quarantined == 0
    usage = stored(home)[["mem_max_node_bytes", "read_bytes"]]
    assert usage.to_numpy().tolist() == [[3 * (n + 1) * MIB, 3] for n in range(6)]


@pytest.mark.parametrize("steps_first", [True, False])
def test_steps_find_their_job_in_another_file(home, steps_first):
    files = [sacct(TWO_NODES), sacct(BATCH, step(0, [(1, 5), (2, 50)]))]
    for content in reversed(files) if steps_first else files:
        ingest(home, content)
    has(by_id(stored(home))["7"], mem_max_bytes=56 * MIB, mem_max_node_bytes=51 * MIB, read_bytes=2)


def test_a_job_whose_steps_are_in_two_files_has_no_peak_for_a_node(home):
    ingest(home, sacct({"NNodes": 1}, BATCH, step(0, [(1, 5)])))
    ingest(home, sacct(step(1, [(1, 50)])))
    has(by_id(stored(home))["7"], mem_max_node_bytes=None)


def test_a_step_belongs_to_the_attempt_that_ran_it():
    again = {"Submit": T0 + 70, "Start": T0 + 100, "End": T0 + 200}
    result = read(sacct({"State": "REQUEUED"}, again, BATCH, step("batch", [(1, 9)], 100, 200)))
    assert result.table["mem_max_bytes"].tolist() == [MIB, 9 * MIB]


@pytest.mark.parametrize(
    ("hostlist", "expected"),
    [
        ("c[08-10,3],gpu-2", "c08 c09 c10 c3 gpu-2"),
        ("r[1-2]n[1,3]", "r1n1 r1n3 r2n1 r2n3"),
        *((text, "") for text in ("None assigned", "c[1-2+", "c[1-999999999999999999999]", "c[3-1]")),
    ],
)
def test_hostlists(hostlist, expected):
    assert hosts(hostlist) == set(expected.split())


@pytest.mark.parametrize("order", [1, -1])
def test_an_export_that_left_out_every_numbered_step_does_not_lower_a_nodes_peak(home, order):
    whole = sacct({"NNodes": 1}, BATCH, step(0, [(1, 50)], end=20))
    late = sacct({"NNodes": 1, "Account": "geo", "QOS": "high"}, BATCH)
    for content in [whole, late][::order]:
        ingest(home, content)
    has(by_id(stored(home))["7"], account="geo", mem_max_node_bytes=51 * MIB)
