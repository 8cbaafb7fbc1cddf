"""What the commands that rerun a site's history share: backtest and simulate."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from jobcast.home import Home
    from jobcast.pipeline.forecast.site import Site

ThresholdOption = Annotated[
    float | None,
    typer.Option(
        min=1, max=1e18, metavar="BYTES_PER_SECOND", help="The IO threshold for this run, such as 1.5e9."
    ),
]


def whole_site(home: "Home", name: str, threshold: float | None) -> "Site":
    from jobcast.pipeline.forecast.site import Site

    site = Site.load(home, name)
    if threshold is None:
        return site
    return replace(site, settings=site.settings.model_copy(update={"threshold_bytes_per_second": threshold}))


def served_family(home: "Home", site: str, target: str = "runtime", otherwise: str = "precedent") -> str:
    from jobcast.pipeline.training.train import champion_family

    return champion_family(home, site, target) or otherwise
