import pytest

from jobcast.serving import readiness
from jobcast.serving.champions import Champions
from jobcast.serving.readiness import Readiness
from jobcast.serving.refresher import Refresher
from support.sites import by_user, steady_jobs, store


@pytest.mark.parametrize(
    ("history_jobs", "patience", "meanwhile"), [(5_000, 600, True), (1_000, 600, False), (1_000, 0, True)]
)
def test_only_a_large_site_waits_for_its_pages_and_not_for_ever(
    new_home, monkeypatch, history_jobs, patience, meanwhile
):
    monkeypatch.setattr(readiness, "PAGES_SECONDS", patience)
    store(home := new_home(f"[defaults]\nhistory_jobs = {history_jobs}"), "s", steady_jobs(0, 1_500, by_user))
    refresher = Refresher(champions := Champions(home))
    service, seen = Readiness(champions, refresher), []
    assert not service.is_ready
    refresher.refresh_all()
    with service.preparing_pages():
        seen.append(service.is_ready)
    assert seen == [meanwhile] and service.is_ready
