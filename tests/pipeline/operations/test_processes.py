from jobcast.pipeline.operations import processes
from jobcast.pipeline.operations.service import service_server


def test_a_service_that_runs_but_never_gets_ready_does_not_fail_the_command_that_started_it(
    home, monkeypatch
):
    asked = []
    monkeypatch.setattr(processes, "LOADING_SECONDS", -1)
    monkeypatch.setattr(processes, "is_answering", lambda url: asked.append(url) or url.endswith("/livez"))
    service_server(home, 1).wait_until_ready()
    assert [url.rpartition("/")[2] for url in asked] == ["readyz", "livez"]
