"""Decides which family is served. It compares replays of the same held-out later jobs.

Noise is judged by resampling whole (user, day) groups, since a sweep of a thousand jobs is one vote.

Where jobs hardly queue, a wait model leads or trails `last_wait` by chance. So `last_wait` is what a site starts
from, and what it goes back to as soon as its champion trails that.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jobcast.features.history import History
from jobcast.jobs import Floats, Rows
from jobcast.models.families import baselines_of
from jobcast.models.replay import Replay
from jobcast.models.scores import kappa
from jobcast.targets import IO_TARGETS, WAIT

RESAMPLES = 200
DOUBT = 0.05
# Fewer groups than this say nothing about noise: every resample of one group is the same.
MIN_GROUPS = 5
DAY_SECONDS = 86_400
PLAIN_WAIT = "last_wait"


@dataclass(frozen=True)
class Verdict:
    """`family` is to be fitted afresh and promoted; None keeps the champion as it is."""

    family: str | None
    reason: str


class Gate:
    """`replays` are in order of preference: of families that tie, the first wins."""

    def __init__(self, replays: Mapping[str, Replay], history: History, score: str) -> None:
        self._replays, self._history, self._score = replays, history, score
        self._scores = {family: replay.scores for family, replay in replays.items()}
        self._first = next(iter(replays.values()))
        self._baselines = baselines_of(self._first.target)

    def choose(self, incumbent: str | None) -> Verdict:
        """`incumbent` is the present champion's family."""
        ranked = sorted(self._replays, key=lambda family: -self._scores[family][self._score])
        is_wait = self._first.target is WAIT
        if incumbent is None or incumbent not in self._replays:
            # A site that is too young to tell noise from gain is better off with the best, like any other.
            if is_wait and ranked[0] != PLAIN_WAIT and self._can_judge_noise():
                return self._challenge(PLAIN_WAIT, ranked, f"{PLAIN_WAIT} wins")
            return self._best(ranked)
        if is_wait and self._lead(incumbent, PLAIN_WAIT) < 0:
            verdict = self._challenge(PLAIN_WAIT, ranked, f"{PLAIN_WAIT} wins")
            why = f"{self._format(incumbent)} has fallen behind {PLAIN_WAIT}; {verdict.reason}"
            return Verdict(verdict.family, why)
        return self._challenge(incumbent, ranked, "the champion's family stays")

    def _best(self, ranked: list[str]) -> Verdict:
        baseline = next(family for family in ranked if family in self._baselines)
        candidates = [family for family in ranked if not self._loses_by_bytes(family, baseline)]
        best = candidates[0]
        why = f"{self._format(best)} is the best {self._score.replace('_', ' ')} on held-out jobs"
        why += self._tie(best, candidates)
        if best != ranked[0]:
            why = f"{self._format(ranked[0])} is worse than {baseline} weighted by bytes; of the rest, {why}"
        return Verdict(best, why)

    def _can_judge_noise(self) -> bool:
        return bool(_groups(self._history, self._first.rows).max() + 1 >= MIN_GROUPS)

    def _challenge(self, incumbent: str, ranked: list[str], rule: str) -> Verdict:
        """`rule` says why `incumbent` wins a tie."""
        refusals = []
        better = [family for family in ranked if self._lead(family, incumbent) > 0]
        for place, challenger in enumerate(better):
            refusal = self._refusal(challenger, incumbent)
            if refusal is None:
                others = "" if challenger in self._baselines else " and the baselines"
                why = f"{self._format(challenger)} beats {self._format(incumbent)}{others} by more than noise"
                return Verdict(challenger, why + self._tie(challenger, better[place:]))
            refusals.append(refusal)
        why = refusals[0] if refusals else f"{self._format(incumbent)} is still the best"
        if not refusals:
            why += self._tie(incumbent, ranked, rule)
        return Verdict(incumbent, f"{why}; a fresh fit of {incumbent}")

    def falls_short(self, family: str, champion: Replay) -> str | None:
        """Whether `family` does clearly worse than the serving model, on the jobs that it has never seen."""
        replay = self._replays[family].only(champion.rows)
        gains = self._gains(replay, champion)
        if gains is None or np.quantile(gains, 1 - DOUBT) >= 0:
            return None
        ours, theirs = (f"{100 * each.scores[self._score]:.1f} %" for each in (replay, champion))
        return f"a fresh {family} scores {ours} on the latest jobs, worse than the champion's {theirs}"

    def _refusal(self, challenger: str, incumbent: str) -> str | None:
        if self._loses_by_bytes(challenger, incumbent):
            return f"{self._format(challenger)} is worse than {incumbent} weighted by bytes"
        # One baseline need not beat the other by more than noise: either is better than a worse champion.
        for rival in dict.fromkeys([incumbent, *(() if challenger in self._baselines else self._baselines)]):
            gains = self._gains(self._replays[challenger], self._replays[rival])
            if gains is None or np.quantile(gains, DOUBT) <= 0:
                return f"{self._format(challenger)} does not beat {self._format(rival)} by more than noise"
        return None

    def _loses_by_bytes(self, family: str, rival: str) -> bool:
        """A few jobs make most IO, and a mean over jobs would not notice a model that misses them."""
        ours, theirs = (self._scores[each].get("weighted_accuracy", 0) for each in (family, rival))
        return self._replays[family].target.name in IO_TARGETS and ours < theirs

    def _lead(self, family: str, rival: str) -> float:
        return self._scores[family][self._score] - self._scores[rival][self._score]

    def _tie(self, winner: str, candidates: list[str], rule: str | None = None) -> str:
        """How `winner` won over the `candidates` whose scores read the same as its own."""
        rivals = [family for family in candidates if family != winner]
        if tied := [family for family in rivals if self._lead(winner, family) == 0]:
            rule = rule or f"the first in this order wins: {', '.join(self._replays)}"
            return f"; it ties with {' and '.join(tied)}, and in a tie {rule}"
        if rivals and self._percent(rivals[0]) == self._percent(winner):
            return (
                f"; before rounding it leads {rivals[0]} by {100 * self._lead(winner, rivals[0]):.2g} points"
            )
        return ""

    def _percent(self, family: str) -> str:
        return f"{100 * self._scores[family][self._score]:.1f} %"

    def _format(self, family: str) -> str:
        return f"{family} ({self._percent(family)})"

    def _gains(self, ours: Replay, theirs: Replay) -> Floats | None:
        groups = _groups(self._history, ours.rows)
        count = groups.max() + 1
        if count < MIN_GROUPS:
            return None
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
        weights = (draw[groups].astype(np.float64) for draw in draws)
        return np.array([self._weighted(ours, each) - self._weighted(theirs, each) for each in weights])

    def _weighted(self, replay: Replay, weights: Floats) -> float:
        actual, estimate = replay.actual, replay.prediction.estimate
        if self._score == "kappa":
            return kappa(actual, estimate, weights)
        merit = actual == estimate if replay.target.is_class else replay.target.accuracy(actual, estimate)
        if self._score == "median_accuracy":
            return float(np.quantile(merit, 0.5, weights=weights, method="inverted_cdf"))
        return float(np.average(merit, weights=weights))


def _groups(history: History, rows: Rows) -> Rows:
    keys = pd.DataFrame({"user": history.jobs.user[rows], "day": history.jobs.submit[rows] // DAY_SECONDS})
    return np.asarray(keys.groupby(["user", "day"]).ngroup(), dtype=np.int64)
