"""A history that picks up changes, against one that is built afresh from the same jobs."""

import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobcast.features.history import History, Queries
from jobcast.features.precedents import traits
from jobcast.features.precedents.evidence import precedents_of
from jobcast.features.precedents.index import traits_in
from jobcast.jobs import USAGE_COLUMNS, is_queued, job_table
from jobcast.models.advising import NODE_MEMORY, advise
from jobcast.models.baselines import LastTwo
from jobcast.recent import kept_rows
from jobcast.serving.partitions import largest_jobs
from jobcast.serving.pickup import bounded_history, pick_up
from jobcast.store.history import Update
from jobcast.store.history_cache import Mark, read_history, write_changes, write_history
from jobcast.targets import TARGETS

COMPARED = [TARGETS[name] for name in ("runtime", "read_bytes", "mem_max_node", "cpu_class")]


def drawn_jobs(seed, count):
    """With many ties in time, repeated and lone scripts, and gaps in every column."""
    random = np.random.default_rng(seed)

    def one_of(*values):
        return random.choice(np.array(values, dtype=object), count)

    submit = 100.0 * random.integers(0, count // 3, count)
    start = submit + one_of(0, 100, 500)
    shared = [f"#!/bin/sh\nsolve --mesh {size} --steps 100" for size in range(4)]
    jobs = {"job_id": random.permutation(count).astype(str), "submit": submit, "start": start}
    jobs |= {"end": start + one_of(0, 100, 100, 900), "user": one_of("ada", "ada", "ada", "bo", "cy", None)}
    jobs |= {"state": one_of("completed", "completed", "failed", "out_of_memory", "timeout")}
    jobs |= {"name": one_of("run1", "run2", "fit", None), "queue": one_of("a", "b", "a,b", None)}
    jobs |= {"cpus": one_of(1, 2, 64), "nodes": one_of(1, 2, None), "gpus": one_of(1, None, None)}
    jobs |= {"requested_seconds": one_of(600, 3600), "requested_memory_bytes": one_of(2**30, 2**31, None)}
    jobs |= {
        name: np.where(one_of(0, 1, 1, 1), random.lognormal(18, 1, count), np.nan) for name in USAGE_COLUMNS
    }
    jobs["script"] = [text or f"{shared[0]} {row}" for row, text in enumerate(one_of(*shared, "", ""))]
    return job_table(jobs).assign(id=np.arange(count))


def seen_at(jobs, moment, unlisted=()):
    jobs = jobs[jobs["submit"] <= moment].copy()
    waiting, unfinished = jobs["start"] > moment, jobs["end"] > moment
    jobs.loc[unfinished, ["end", *USAGE_COLUMNS]] = np.nan
    jobs.loc[waiting, "start"] = np.nan
    jobs.loc[unfinished, "state"] = np.where(waiting[unfinished], "pending", "running")
    jobs.loc[unfinished & jobs["id"].isin(unlisted), "state"] = np.nan
    return jobs


def afresh(jobs, most):
    left = np.where(is_queued(jobs), np.inf, jobs[["submit", "start", "end"]].max(axis=1))
    return bounded_history(jobs[kept_rows(pd.factorize(jobs["user"])[0], left, most)], most)


def update_between(before, after):
    """As in the store, a job that only a listing took out of the queue, or put back, has not been written."""
    times = ["start", "end"]
    same = (before[times].reindex(after.index).fillna(-1) == after[times].fillna(-1)).all(axis=1)
    written = after[~(same & after.index.isin(before.index))]
    return Update(0, written, after["id"][is_queued(after)].to_numpy())


def answers(history, asked):
    """All that a model, the advice or a warning reads."""
    moments = np.where(np.arange(len(asked)) % 2, asked.submit, 1e6)
    queries, found = Queries(asked, moments, np.zeros(len(asked))), {"largest": largest_jobs(history)}
    for target in COMPARED:
        precedents, model = precedents_of(queries, history, target), LastTwo(target)
        model.fit(history.examples(target, np.inf, 50), history)
        prediction = model.predict(queries, history)
        found[target.name] = precedents.rows, tuple(precedents.evidence(target)), prediction.columns()
        if target is NODE_MEMORY:
            found["advice"] = vars(advise(target, prediction, queries, history, 0.05))
    return found | {"columns": by_name(history)}


def by_name(history):
    return {name: history.column(name) for name in history.column_names}


@settings(max_examples=4, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000), most=st.sampled_from([25, 7, 60, 1_000]))
def test_it_answers_exactly_as_one_built_afresh_and_so_does_its_copy_on_disk(tmp_path_factory, seed, most):
    jobs, random = drawn_jobs(seed, 150), np.random.default_rng(seed)
    asked, path = History(jobs[:12]).jobs, tmp_path_factory.mktemp("cache") / "history.db"
    before = seen_at(jobs, -1)
    history = afresh(before, most)
    answers(history, asked)
    write_history(path, Mark(0, most), by_name(history))
    for step, moment in enumerate(np.sort(random.integers(0, 5_500, 4))):
        after = seen_at(jobs, moment, unlisted=random.choice(150, 40))
        expected = afresh(after, most)
        if pickup := pick_up(history, step, update_between(before, after), most):
            history = pickup.history
            assert write_changes(path, step, Mark(step + 1, most), pickup.removed, by_name(pickup.added))
        else:
            assert not set(expected.column("id")) <= {
                *history.column("id"),
                *after.index.difference(before.index),
            }
            history = expected
            write_history(path, Mark(step + 1, most), by_name(history))
        np.testing.assert_equal(answers(history, asked), answers(expected, asked))
        before = after
    np.testing.assert_equal(by_name(History(read_history(path)[1])), by_name(history))
    np.testing.assert_equal(by_name(History(history.table)), by_name(history))


@pytest.fixture(scope="module")
def steps():
    """A history, with all its indexes, and what changes in the next 200 s."""
    jobs = drawn_jobs(1, 600)
    before, after = seen_at(jobs, 15_000), seen_at(jobs, 15_200)
    history = afresh(before, 100)
    answers(history, history.jobs.take(slice(3)))
    return history, update_between(before, after)


def test_only_the_changed_jobs_are_read_and_the_next_request_builds_nothing(steps, monkeypatch):
    history, update = steps
    sketched, sketch = [], traits.sketched
    monkeypatch.setattr(
        traits, "sketched", lambda texts, words: sketched.append(len(texts)) or sketch(texts, words)
    )
    new = pick_up(history, 0, update, 100).history
    assert 0 < max(sketched) <= len(update.jobs) < 40
    built = set(new._derived)
    answers(new, new.jobs.take(slice(3)))
    assert set(new._derived) == built
    assert "table" not in vars(new)


def test_each_script_is_held_once_and_nothing_of_dropped_jobs_or_earlier_histories_stays(steps):
    history, update = steps
    copies = update.jobs.assign(script=[text.encode().decode() for text in update.jobs["script"]])
    between = pick_up(history, 0, Update(0, copies, update.queued_ids), 100).history
    new, earlier = pick_up(between, 0, update, 100).history, weakref.ref(between)
    del between
    assert earlier() is None
    assert len(set(map(id, new.jobs.script))) == len(set(new.jobs.script))
    assert np.count_nonzero(~new.queued()) == 100
    sketches = traits_in(new).scripts
    assert set(sketches.text) == set(range(len(sketches.bits)))


def test_a_dropped_job_that_is_listed_again_asks_for_a_new_load(steps):
    history, update = steps
    dropped = min(set(range(600)) - {*history.column("id"), *update.jobs["id"]})
    assert pick_up(history, 0, Update(0, update.jobs, np.append(update.queued_ids, dropped)), 100) is None
