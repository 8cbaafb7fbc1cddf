import sys

import pytest

from jobcast.errors import InputError
from jobcast.schedulers.commands import output_of


def test_a_command_has_no_shell_and_a_time_limit():
    with output_of(["echo", "$HOME; ls"], 30) as output:
        assert output.read() == b"$HOME; ls\n"
    with (
        pytest.raises(InputError, match="did not finish within"),
        output_of([sys.executable, "-c", "while 1: 0"], 0.2),
    ):
        pass
