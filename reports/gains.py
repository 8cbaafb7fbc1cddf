"""The report's verdict on waits: what soft limits would gain, and who would lose."""

from dataclasses import dataclass
from typing import NamedTuple

from markupsafe import Markup

from jobcast.reports.pages import render

# A smaller gain is not worth a change to the scheduler.
WORTHWHILE = 0.05
SHOWN_LOSERS = 5
# A few busy days are one queue, and resampling them cannot show how other weeks would differ.
LEAST_SPAN_SECONDS = 3 * 86_400


class Range(NamedTuple):
    """Of a relative change: -0.2 is a fifth less."""

    low: float
    high: float

    def __str__(self) -> str:
        low, high = (
            f"{round(100 * end):+,}".replace("-", "\N{MINUS SIGN}").replace("+0", "0") for end in self
        )
        return f"{low if low == high else f'{low} to {high}'}\N{NO-BREAK SPACE}%"

    @property
    def in_words(self) -> str:
        """Of a length of time."""
        low, high = (round(100 * end) for end in self)
        if low < 0 < high:
            return f"between {-low:,} % shorter and {high:,} % longer"
        least, most = sorted((abs(low), abs(high)))
        amount = f"{most:,}" if least == most else f"{least:,} to {most:,}" if least else f"up to {most:,}"
        return f"{amount} % {'shorter' if low < 0 else 'longer'}" if most else "about the same"


@dataclass(frozen=True)
class Loser:
    user: str
    jobs: int
    mean_wait: Range


@dataclass(frozen=True)
class SoftLimitGain:
    """Over `jobs` submitted in `span_seconds`. A range is over `runs` simulations, or None if its jobs never wait.

    `losers` are of the `users` who have enough jobs to tell. `basis` says how near the simulation is to the log.
    """

    model: str
    jobs: int
    span_seconds: float
    runs: int
    mean_wait: Range
    widest_jobs: int
    widest_mean_wait: Range | None
    longest_wait: Range
    sooner_share: float
    later_share: float
    users: int
    least_user_jobs: int
    losers: list[Loser]
    is_near: bool
    mean_wait_seconds: tuple[float, float]
    basis: list[str]

    @property
    def is_brief(self) -> bool:
        return self.span_seconds < LEAST_SPAN_SECONDS


@dataclass(frozen=True)
class NoGainKnown:
    reason: str
    basis: tuple[str, ...] = ()


def gains_section(site: str, gain: SoftLimitGain | NoGainKnown) -> Markup:
    if isinstance(gain, NoGainKnown):
        return render("gains.html", gain=None, unknown=gain)
    return render("gains.html", site=site, gain=gain, worthwhile=WORTHWHILE, shown_losers=SHOWN_LOSERS)
