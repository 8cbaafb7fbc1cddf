import subprocess
import sys
from pathlib import Path

from support.command import installed
from support.docs import ROOT


def test_systemd_accepts_the_units(tmp_path):
    for unit in (ROOT / "infra/systemd").iterdir():
        text = unit.read_text().replace("/opt/jobcast/.venv/bin", str(Path(sys.executable).parent))
        (copy := tmp_path / unit.name).write_text(text)
        verify = [installed("systemd-analyze"), "verify", str(copy).replace("@.", "@3001.")]
        done = subprocess.run(verify, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "jobcast" not in done.stderr, done.stderr
