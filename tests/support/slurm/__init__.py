"""Real Slurm clusters of several versions, for tests."""

import pytest

from support.slurm.cluster import real_slurm

pytest.register_assert_rewrite("support.slurm.checks")

__all__ = ["real_slurm"]
