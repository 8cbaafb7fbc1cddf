"""Fills Numba's cache. `make` runs this before the tests, or each worker would compile the same code."""

from concurrent.futures import ProcessPoolExecutor

from jobcast.features.history import History
from jobcast.models.families import family_named
from jobcast.pipeline.demo.generate import generate_site
from jobcast.targets import RUNTIME, WAIT


def use_model(family, target):
    history, model = History(generate_site(seed=0, jobs=200)), family_named(family)(target)
    examples = history.examples(target, float("inf"), 200)
    model.fit(examples, history)
    model.predict(examples.queries, history)


def use_the_simulator():
    from support.queues import futures_of, site_of, waiting

    futures_of(site_of([waiting("1")]))


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        models = [pool.submit(use_model, *own) for own in (("precedent", RUNTIME), ("queue_state", WAIT))]
        for started in [*models, pool.submit(use_the_simulator)]:
            started.result()
