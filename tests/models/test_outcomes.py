import json
from functools import cache

import numpy as np
import pytest

from jobcast.features.history import History
from jobcast.jobs import as_it_stood, job_table
from jobcast.models.contract import MANIFEST
from jobcast.models.families import family_named, load_model
from jobcast.models.precedent.outcomes import PRIOR
from jobcast.targets import RUNTIME, TARGETS
from support.queues import HOUR, finished

GB, WRITTEN = 1e9, TARGETS["write_bytes"]
ASKED = np.array([190, 191, 192])

every_family = pytest.mark.parametrize("family", ["last2", "precedent"])


@cache
def history():
    """Ada's code crashes at once, or runs for an hour and writes. Bob's only ever writes a little."""
    runs = [("ada", 0.01, 0), ("ada", 1, GB * HOUR), ("bob", 1, 1e3)]
    jobs = [
        finished(str(n), 2 * (200 - n) * HOUR, hours, user=user, write_bytes=written)
        | {"requested_seconds": HOUR}
        for n, (user, hours, written) in zip(range(200), runs * 70, strict=False)
    ]
    return History(job_table(jobs))


@cache
def fitted(family):
    model = family_named(family)(WRITTEN, 0, {"steps": 20} if family == "precedent" else None)
    model.fit(history().examples(WRITTEN, history().jobs.submit[150], 200), history())
    return model


def outcomes(model, known=None, rows=ASKED):
    queries, known = history().queries(rows), history() if known is None else known
    return model.with_outcomes(model.predict(queries, known), queries, known).outcomes


@every_family
def test_outcomes_pair_each_runtime_with_the_bytes_of_the_users_own_such_runs(family):
    weights, seconds, written = outcomes(fitted(family))[0].T
    assert 0.5 < weights.sum() <= 1 + 1e-6
    assert not written[seconds < 100].any()
    assert np.average(written[seconds > 100], weights=weights[seconds > 100]) == pytest.approx(
        GB * HOUR, rel=0.05
    )


@every_family
def test_outcomes_need_no_later_job_and_no_other_question(family):
    model, earlier = fitted(family), History(as_it_stood(history().table, history().jobs.submit[190]))
    np.testing.assert_allclose(outcomes(model, earlier, ASKED[:1])[0], outcomes(model)[0], rtol=1e-5)


@every_family
def test_there_are_none_before_any_job_has_ended_or_for_a_runtime(family):
    assert not outcomes(fitted(family), rows=np.array([0])).any()
    assert not outcomes(fitted(family), History(job_table([]))).any()
    assert outcomes(family_named(family)(RUNTIME)) is None


def test_a_saved_model_keeps_its_coefficients_and_one_saved_without_them_has_the_prior(tmp_path):
    fitted("precedent").save(tmp_path)
    np.testing.assert_array_equal(outcomes(load_model(tmp_path)), outcomes(fitted("precedent")))
    manifest = json.loads((tmp_path / MANIFEST).read_text())
    assert manifest["state"].pop("outcomes") != PRIOR
    (tmp_path / MANIFEST).write_text(json.dumps(manifest))
    assert outcomes(load_model(tmp_path))[:, :, 0].any(axis=1).all()
