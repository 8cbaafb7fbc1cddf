import copy

import numpy as np
import pytest

from jobcast.advice import LIMITS, outcome
from jobcast.jobs import as_it_stood, in_submission_order, job_table
from jobcast.prediction import LEVELS, Prediction
from jobcast.targets import MIB, TARGETS, lack
from jobcast.units import format_bytes, format_duration, parse_moment


def uniform(*tops):
    return Prediction(np.array(tops) / 2, np.array(tops, dtype=float)[:, None] * LEVELS)


def test_quantiles_and_shares_are_inverse():
    prediction = uniform(1000, 2000)
    assert prediction.quantile(0.33) == pytest.approx([330, 660])
    assert prediction.share_below(660.0) == pytest.approx([0.66, 0.33])
    assert prediction.share_below(np.array([0.0, 5000])).tolist() == [0, 1]


def test_amounts_become_classes():
    classes = uniform(1.0).as_classes(TARGETS["cpu_class"])
    assert classes.probabilities[0] == pytest.approx([0.25] * 4)
    assert classes.estimate.tolist() == [2]


def test_class_amounts_are_per_allocated_core_and_second():
    job = {"submit": 0, "start": 0, "end": 100, "cpus": 2, "allocated_cpus": 4}
    jobs = job_table(
        [job | {"cpu_seconds": 300, "mem_avg_bytes": 40 * MIB, "read_bytes": 800 * MIB}, job | {"end": 0}]
    )
    found = {name: TARGETS[name].amounts(jobs) for name in ("cpu_class", "mem_avg_class", "read_class")}
    assert [amounts[0] for amounts in found.values()] == [0.75, 10 * MIB, 2 * MIB]
    assert [TARGETS[name].classes(amounts[:1])[0] for name, amounts in found.items()] == [3, 1, 4]
    assert np.isnan(TARGETS["runtime"].amounts(jobs)[1])
    assert "write_bytes" in lack(TARGETS["write_bytes"], jobs)


def test_a_target_is_itself_after_a_trip_to_a_worker():
    assert copy.deepcopy(TARGETS["runtime"]) is TARGETS["runtime"]


def test_a_rewound_table_holds_nothing_later():
    done = {"state": "completed", "read_bytes": 5, "allocated_cpus": 2}
    times = [(0, 1, 9), (0, 5, 20), (0, 15, 20), (0, None, 20), (11, 12, 13)]
    jobs = job_table([done | {"submit": submit, "start": start, "end": end} for submit, start, end in times])
    past = as_it_stood(jobs, 10)
    assert past["state"].tolist() == ["completed", "running", "pending", "pending"]
    assert past[["start", "end", "read_bytes", "allocated_cpus"]].count().tolist() == [2, 1, 1, 2]


def test_ties_in_submission_go_by_number():
    jobs = job_table([{"job_id": job_id, "submit": 5} for job_id in ("10", "9", "100")])
    assert in_submission_order(jobs)["job_id"].tolist() == ["9", "10", "100"]


def test_advice_rounds_up_and_never_exceeds_the_request():
    advised = LIMITS["runtime"].advise(uniform(1000, 1000, 1000), np.array([7200, 600, np.nan]), 0.05)
    assert advised.tolist() == [1200, 600, 1200]


def test_a_job_is_killed_only_by_advice_below_its_request_and_then_frees_nothing():
    actual, requested, advised = np.array(
        [[50.0, 200, 1010, 9], [1000, 1000, 1000, np.nan], [100, 100, 1000, 5]]
    )
    found = outcome(actual, requested, advised, np.full(4, 2.0))
    assert (found.jobs, found.requested, found.freed, found.killed_share) == (3, 6000, 1800, 1 / 3)


def test_spellings():
    assert [format_duration(s) for s in (59, 59.7, 3599, 5400, 200_000)] == [
        "59 s",
        "1 min",
        "1 h",
        "1 h 30 min",
        "2 d 8 h",
    ]
    assert [format_bytes(count) for count in (0, 1536, 300 * MIB)] == ["0 B", "1.5 KiB", "300 MiB"]
    assert parse_moment("1970-01-01T01:00:00", "Europe/Paris") == 0
