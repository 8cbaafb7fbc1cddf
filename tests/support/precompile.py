"""Fills Numba's cache. `make` runs this before the tests, or each worker would compile the same code."""

from concurrent.futures import ProcessPoolExecutor

from jobcast.features.history import History
from jobcast.models.families import family_named
from jobcast.pipeline.demo.generate import generate_site
from jobcast.targets import RUNTIME


def use_precedent():
    history, model = History(generate_site(seed=0, jobs=200)), family_named("precedent")(RUNTIME)
    examples = history.examples(RUNTIME, float("inf"), 200)
    model.fit(examples, history)
    model.predict(examples.queries, history)


def use_the_simulator():
    from support.queues import futures_of, site_of, waiting

    futures_of(site_of([waiting("1")]))


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        for started in [pool.submit(use) for use in (use_precedent, use_the_simulator)]:
            started.result()
