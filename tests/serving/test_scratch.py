import shutil
import tempfile
from types import SimpleNamespace

import pytest

from jobcast.serving import scratch


@pytest.mark.parametrize(
    ("on_disk", "in_memory", "chosen"),
    [(2**30, 2**31, "disk"), (4096, 2**30, "memory"), (4096, 0, "disk"), (None, 2**20, "memory")],
)
def test_temporary_files_go_to_memory_only_if_the_disk_lacks_room(
    tmp_path, monkeypatch, on_disk, in_memory, chosen
):
    """With no room at all, Python finds no temporary folder."""

    def usage(folder):
        if (free := on_disk if folder == str(tmp_path / "disk") else in_memory) is None:
            raise FileNotFoundError("No usable temporary directory found")
        return SimpleNamespace(free=free)

    (tmp_path / "memory").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "disk"))
    monkeypatch.setattr(scratch, "IN_MEMORY", str(tmp_path / "memory"))
    monkeypatch.setattr(shutil, "disk_usage", usage)
    scratch.choose_temporary_folder()
    assert tempfile.gettempdir() == str(tmp_path / chosen)
