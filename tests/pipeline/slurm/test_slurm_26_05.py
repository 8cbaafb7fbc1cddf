"""jobcast on a real Slurm 26.05. Each version has a file, so that workers can share the versions out."""

import pytest

from support.slurm.checks.basics import TestBasics  # noqa: F401
from support.slurm.checks.changes import TestChanges  # noqa: F401
from support.slurm.checks.efficiency import TestEfficiency  # noqa: F401
from support.slurm.checks.hooks import TestHooks  # noqa: F401
from support.slurm.checks.jobs import TestJobs  # noqa: F401
from support.slurm.checks.polls import TestPolls  # noqa: F401
from support.slurm.checks.resources import TestResources  # noqa: F401
from support.slurm.checks.setups import TestSetups  # noqa: F401

pytestmark = pytest.mark.stack

VERSION = "26.05"
