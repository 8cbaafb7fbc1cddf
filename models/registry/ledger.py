"""Which of a site's targets are still to be trained, and which have failed.

It is a file of the home, written before each step, so it outlasts a killed process and a broken MLflow, and
never waits for an ingest. Only the holder of the site's training lock writes it.
"""

import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from jobcast.files import replacing
from jobcast.home import Home
from jobcast.models.registry.locks import turn_if_free

KILLED = "the process was stopped or killed, perhaps for lack of memory"


class Round(BaseModel):
    """A training of all targets: when it began, and how many of the site's jobs had finished."""

    began: float
    finished_jobs: int


class Owed(BaseModel):
    """`failure` stays while the next attempt is `under_way`."""

    attempted: float = 0
    under_way: bool = False
    failure: str | None = None


class Ledger(BaseModel):
    last_round: Round | None = None
    owed: dict[str, Owed] = Field(default_factory=dict)

    @classmethod
    def load(cls, home: Home, site: str) -> Self:
        try:
            return cls.model_validate_json(ledger_path(home, site).read_bytes())
        except (FileNotFoundError, ValueError):
            return cls()

    def save(self, home: Home, site: str) -> None:
        home.folder("sites", site)
        with replacing(ledger_path(home, site)) as draft:
            draft.write_text(self.model_dump_json())

    def note_kills(self) -> None:
        """For the holder of the training lock, who knows that nothing is under way."""
        for owed in self.owed.values():
            if owed.under_way:
                owed.under_way, owed.failure = False, KILLED

    def owe(self, targets: Collection[str], instead_of: Iterable[str]) -> list[str]:
        """Returns the order to train them in. Those that failed go last, since one of them may end the process,
        and among themselves they take turns.
        """
        for target in set(instead_of) - set(targets):
            self.owed.pop(target, None)
        owed = {target: self.owed.setdefault(target, Owed()) for target in targets}
        return sorted(owed, key=lambda target: owed[target].attempted)

    def begin(self, target: str) -> None:
        self.owed[target].attempted, self.owed[target].under_way = time.time(), True

    def end(self, target: str, failure: str | None) -> None:
        if failure is None:
            del self.owed[target]
        else:
            self.owed[target].under_way, self.owed[target].failure = False, failure

    def failures(self) -> dict[str, str]:
        return {target: owed.failure for target, owed in self.owed.items() if owed.failure}


def ledger_path(home: Home, site: str) -> Path:
    return home.path / "sites" / site / "training.json"


def current_ledger(home: Home, site: str) -> Ledger:
    """As a reader should see it: an attempt whose process is gone has failed, and a target that the settings
    leave out is not owed.
    """
    ledger = Ledger.load(home, site)
    if any(owed.under_way for owed in ledger.owed.values()):
        with turn_if_free(home, site, "train") as is_free:
            if is_free:
                ledger = Ledger.load(home, site)
                ledger.note_kills()
    wanted = home.settings.site(site).training.targets
    ledger.owed = {target: owed for target, owed in ledger.owed.items() if not wanted or target in wanted}
    return ledger


def failures(home: Home, site: str) -> dict[str, str]:
    """Why the latest training of each target failed, for those where it did."""
    return current_ledger(home, site).failures()
