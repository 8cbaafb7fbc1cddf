"""The test that a version must pass before it is served."""

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.models.contract import Model, check_answers
from jobcast.models.registry.versions import Registry, Version


def tested_model(registry: Registry, version: Version, history: History) -> Model:
    """A version, loaded from the registry, once it has answered a test request."""
    try:
        model = registry.load(version)
        check_answers(model, history)
    except Exception as error:  # Whatever is wrong with it, it must not be served.
        raise JobcastError(
            f"version {version.number} ({version.family}) fails a test request: {error!r}"
        ) from error
    return model
