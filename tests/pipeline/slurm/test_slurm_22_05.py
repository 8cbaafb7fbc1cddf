"""jobcast on a real Slurm 22.05. Each version has a file, so that workers can share the versions out."""

import pytest

from support.slurm.checks.basics import TestBasics  # noqa: F401
from support.slurm.checks.efficiency import TestEfficiency  # noqa: F401
from support.slurm.checks.hooks import TestHooks  # noqa: F401
from support.slurm.checks.resources import TestResources  # noqa: F401

pytestmark = pytest.mark.stack

VERSION = "22.05"
