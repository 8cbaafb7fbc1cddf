import numpy as np
import pytest

from jobcast.reports.scores import against_actual
from jobcast.targets import TARGETS


@pytest.mark.parametrize("name", ["runtime", "cpu", "mem_max", "read_class"])
def test_both_axes_have_a_label_and_ticks_with_units_even_if_all_jobs_are_alike(name):
    target, amounts = TARGETS[name], np.full(5, 3.0)
    panel = against_actual(target, amounts, {"rf": amounts}).axes[0]
    assert panel.get_xlabel().startswith(f"actual {target.label} (")
    assert panel.get_ylabel().startswith(f"predicted {target.label} (")
    for axis in panel.xaxis, panel.yaxis:
        ticks = [tick.get_text() for tick in axis.get_ticklabels()]
        assert len(ticks) >= 2
        assert not any(tick[-1].isdigit() for tick in ticks)
