import os
import subprocess
import sys


def test_telemetry_is_off_before_any_library_is_imported():
    code = "import jobcast, os; print(os.environ['BENTOML_DO_NOT_TRACK'])"
    environment = os.environ | {"BENTOML_DO_NOT_TRACK": "false"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "true\n"
