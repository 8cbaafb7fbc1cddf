import os
import re
import subprocess
import sys

from support.docs import ROOT

CALLER = """
from jobcast.simulation.compiled import compiled
from library.helper import scaled

@compiled
def answer(x):
    return scaled(x)
"""
HELPER = """
from jobcast.simulation.compiled import inlined
from library import constants

@inlined
def scaled(x):
    return x * constants.FACTOR + {offset}
"""
MAIN = "from library.caller import answer; print(answer(2), sum(answer.stats.cache_hits.values()))"


def test_the_cache_is_used_until_a_helper_or_a_constant_in_another_file_changes(tmp_path):
    (library := tmp_path / "library").mkdir()
    for name, text in ("__init__", ""), ("caller", CALLER), ("constants", "FACTOR = 10"):
        (library / f"{name}.py").write_text(text)
    (library / "helper.py").write_text(HELPER.format(offset=0))

    def answer_and_cache_hits():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(
            [sys.executable, "-B", "-c", MAIN], cwd=tmp_path, env=environment
        ).split()

    assert answer_and_cache_hits() == [b"20", b"0"]
    assert answer_and_cache_hits() == [b"20", b"1"]
    (library / "helper.py").write_text(HELPER.format(offset=1))
    assert answer_and_cache_hits() == [b"21", b"0"]
    (library / "constants.py").write_text("FACTOR = 30")
    assert answer_and_cache_hits() == [b"61", b"0"]


def test_no_module_compiles_code_another_way():
    folders = "simulation", "features", "models"
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    users = [path.name for path in sources if re.search(r"(?m)^\s*(from|import) numba", path.read_text())]
    assert users == ["compiled.py"]
