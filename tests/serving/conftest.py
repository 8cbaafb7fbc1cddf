import pytest

from jobcast.serving.web import queues


@pytest.fixture(scope="session", autouse=True)
def _pages_wait_for_their_first_times():
    """Otherwise what a test's first page says would depend on the machine's speed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(queues, "FIRST_PATIENCE_SECONDS", 120)
        yield
