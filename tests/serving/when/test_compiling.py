import subprocess
from pathlib import Path

import pytest

from jobcast.serving.when import compiling
from jobcast.simulation import kernel
from support.queues import futures_of, site_of, waiting


def test_one_job_compiles_what_a_queue_needs_and_then_no_process_is_started(monkeypatch):
    compiling.simulate_one_job()
    futures_of(site_of([waiting("1")]))
    assert len(kernel.run_futures.signatures) == 1
    monkeypatch.delattr(subprocess, "Popen")
    compiling.compile_simulator()()


def test_a_newer_source_or_an_empty_cache_is_not_compiled(monkeypatch, tmp_path):
    compiling.simulate_one_job()
    with monkeypatch.context() as patch:
        (tmp_path / "kernel.py").touch()
        patch.setattr(kernel, "__file__", str(tmp_path / "kernel.py"))
        assert not compiling.is_compiled()
    monkeypatch.setattr(Path, "glob", lambda folder, pattern: [])
    assert not compiling.is_compiled()


@pytest.mark.stack
@pytest.mark.parametrize("is_stopped", [False, True])
def test_the_compiling_has_its_own_process_which_can_be_stopped(monkeypatch, is_stopped):
    started, start = [], subprocess.Popen
    monkeypatch.setattr(compiling, "is_compiled", lambda: False)
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[0])
    stop = compiling.compile_simulator()
    if is_stopped:
        stop()
    assert (started[0].wait(600) == 0) != is_stopped
