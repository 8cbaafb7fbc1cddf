import json
import re

import numpy as np
import pandas as pd
import pytest

from jobcast.models.families import baselines_of
from jobcast.reports.standings import Standings, contest_charts
from jobcast.targets import TARGETS


@pytest.mark.parametrize("target", TARGETS.values(), ids=list(TARGETS))
def test_every_target_is_drawn_with_units_even_if_all_jobs_are_alike(target):
    table = pd.DataFrame({"actual": np.ones(5), "predicted": np.ones(5)})
    families = [*baselines_of(target), "served"]
    scores = {family: {"score": 0.5} for family in families}
    standings = Standings(target, "score", "served", 1, "", scores, dict.fromkeys(families, table))
    chart = contest_charts(standings, has_requests=True)[1]
    assert "What served predicted" in chart
    assert ">5</td>" in chart
    if not target.is_class:
        ticks = json.loads(re.search("<script[^>]*>(.*?)</script>", chart)[1])["layout"]["xaxis"]["ticktext"]
        assert len(ticks) >= 2
        assert not any(tick[-1].isdigit() for tick in ticks)
