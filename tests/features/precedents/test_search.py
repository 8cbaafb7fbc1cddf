import numpy as np
import pytest
from numba import njit

from jobcast.features.history import History, Queries
from jobcast.features.precedents.columns import CANDIDATE_FEATURES, SITUATION_FEATURES
from jobcast.features.precedents.evidence import LIMIT, OLDEST, Precedents, precedents_of
from jobcast.features.precedents.text import SCRIPT_WORDS, similarity, sketched
from jobcast.jobs import Submissions, job_table
from jobcast.targets import RUNTIME, TARGETS

READ = TARGETS["read_bytes"]


def history_of(*jobs):
    """Jobs an hour apart, of a minute each unless they say otherwise."""
    rows = []
    for number, job in enumerate(jobs):
        submit = job.get("submit", 3600.0 * number)
        times = {"submit": submit, "start": submit, "end": submit + job.get("runtime", 60)}
        rows.append({"job_id": str(number), "user": "ada"} | times | job)
    return History(job_table(rows))


def ask(at=1e8, **job):
    return Queries(Submissions.of_records([{"user": "ada", "submit": at} | job]), np.array([at]), np.zeros(1))


def found(queries, history, target=RUNTIME):
    return [row for row in Precedents(queries, history, target).rows[0] if row >= 0]


def test_similarity_is_close_to_the_exact_share_of_4_grams():
    texts = [
        f"module load gromacs\nsrun gmx mdrun -deffnm {tail}" for tail in ("a1", "a2", "b -nsteps 9000 -v")
    ]
    texts.append("python träin.py --épochs 3")
    bits = sketched(np.array(texts, dtype=object), SCRIPT_WORDS)[0].bits
    grams = [{raw[max(at - 3, 0) : at + 1] for at in range(len(raw))} for raw in map(str.encode, texts)]
    compare = njit(similarity)
    for other in range(len(texts)):
        exact = len(grams[0] & grams[other]) / len(grams[0] | grams[other])
        assert compare(bits[0], bits[other]) == pytest.approx(exact, abs=0.03)


def test_only_jobs_that_ended_strictly_before_are_precedents():
    history = history_of(
        {"submit": 0, "runtime": 99}, {"submit": 1, "runtime": 99}, {"submit": 2, "runtime": 99}
    )
    assert [found(ask(at), history) for at in (99.0, 100.0, 100.5)] == [[], [0], [1, 0]]


def test_a_near_duplicate_script_is_found_far_back():
    others = [{"script": f"python plot.py --figure {number}"} for number in range(600)]
    history = history_of({"script": "bwa mem ref.fa sample_a.fq > aligned.sam"}, *others)
    assert 0 in found(ask(script="bwa mem ref.fa sample_b.fq > aligned.sam"), history)
    assert 0 not in found(ask(script="python plot.py --figure 600"), history)


def test_a_newcomer_gets_the_similar_jobs_of_others():
    history = history_of({"name": "relax-protein-1"}, *[{"name": "mesh"}] * 80)
    assert 0 in found(ask(user="new", name="relax-protein-2", cpus=4), history)


def test_the_job_at_the_same_place_of_the_last_sweep_is_found():
    def place(number):
        sweeps = [
            {"submit": 1e4 * sweep + at} for sweep, size in ((0, 200), (1, number)) for at in range(size)
        ]
        return found(ask(1e4 + number), history_of(*sweeps))

    assert 37 in place(37)
    assert 37 not in place(38)


def test_a_timeout_scales_to_the_new_limit_and_a_running_sibling_gives_its_age():
    history = history_of(
        {"requested_seconds": 600, "runtime": 600, "state": "timeout"},
        {"requested_seconds": 7200, "runtime": 5000},
    )
    evidence = Precedents(ask(4600.0, requested_seconds=7200), history, RUNTIME).evidence(RUNTIME)
    assert np.expm1(evidence.scaled[0, 0]) == pytest.approx(7200, rel=1e-3)
    assert np.expm1(evidence.values[0, [0, LIMIT, OLDEST]]) == pytest.approx([600, 7200, 1000], rel=1e-3)


@pytest.mark.parametrize(("liver", "expected"), [(1e6, 2e9), (0, 5e8 * np.exp(5))])
def test_a_precedent_is_scaled_by_analogy_within_reason(liver, expected):
    history = history_of(
        {"script": "samtools sort liver.bam", "read_bytes": liver},
        {"script": "samtools sort kidney.bam", "read_bytes": 4e6},
        {"script": "picard MarkDuplicates liver.bam", "read_bytes": 5e8},
    )
    precedents = Precedents(ask(script="picard MarkDuplicates kidney.bam"), history, READ)
    scaled = precedents.evidence(READ).scaled[0, list(precedents.rows[0]).index(2)]
    assert np.expm1(scaled) == pytest.approx(expected, rel=1e-3)


def test_targets_known_for_the_same_jobs_share_one_search():
    history, queries = history_of({"read_bytes": 1, "write_bytes": 2}, {}), ask()
    read, written, runtime = (
        precedents_of(queries, history, t) for t in (READ, TARGETS["write_bytes"], RUNTIME)
    )
    assert read is written
    assert ((read.rows >= 0).sum(), (runtime.rows >= 0).sum()) == (1, 2)
    assert precedents_of(queries, history_of({"read_bytes": 1}), READ) is not read


def test_each_column_of_the_evidence_holds_the_feature_of_its_name():
    history = history_of({"cpus": 4, "script": "srun solve --mesh fine", "state": "timeout", "runtime": 99})
    evidence = Precedents(ask(cpus=4, gpus=1, script="srun solve --mesh fine"), history, RUNTIME).evidence(
        RUNTIME
    )
    situation = dict(zip(SITUATION_FEATURES, evidence.situations[0], strict=True))
    candidate = dict(zip(CANDIDATE_FEATURES, evidence.features[0, 0], strict=True))
    assert len(candidate) == len(CANDIDATE_FEATURES)
    assert situation["log_gpus"] == pytest.approx(np.log(2))
    assert situation["siblings.none_finished"] == 1
    assert situation["user.last_log_runtime"] == candidate["log_value"] == pytest.approx(np.log(100) / 6)
    for name in (
        "pair.script.similarity",
        "pair.same.user",
        "pair.cpus.equal",
        "pair.timed_out",
        "pool.user.close",
    ):
        assert candidate[name] == 1, name
    for name in "pair.same.sibling", "pair.failed", "pair.rank_in.twin", "pool.sibling.close", "is_limit":
        assert candidate[name] == 0, name
