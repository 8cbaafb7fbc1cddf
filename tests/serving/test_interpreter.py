import gc
import sys
from types import ModuleType

from jobcast.serving import interpreter


def test_objects_are_frozen_only_after_a_library_was_imported(monkeypatch):
    monkeypatch.setattr(interpreter, "_frozen_modules", len(sys.modules))
    before = gc.get_freeze_count()
    interpreter.freeze_libraries()
    assert gc.get_freeze_count() <= before

    for number in range(200):
        monkeypatch.setitem(sys.modules, f"library.part{number}", ModuleType("part"))
    try:
        interpreter.freeze_libraries()
        frozen = gc.get_freeze_count()
        assert frozen > before
        later = [[] for _ in range(10_000)]
        interpreter.freeze_libraries()
        assert gc.get_freeze_count() < frozen + len(later)
    finally:
        gc.unfreeze()
