"""What happened to one file."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

READABLE = "every value can be read"


@dataclass
class IngestReport:
    """`read` is always `stored` + `merged` + `quarantined`.

    A row is stored if it starts a new job, and merged if it goes into a job that is there. Monitoring data
    and scripts that match no job yet are stored, and counted in `unmatched` too. `checks` has how many rows
    each rule `checked` and `failed`. `profile` describes the finished jobs, for later ingests to be held to.
    """

    file: str
    format: str | None = None
    ingest: int | None = None
    read: int = 0
    stored: int = 0
    merged: int = 0
    quarantined: int = 0
    unmatched: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    refused: str | None = None
    checks: dict[str, dict[str, int]] = field(default_factory=dict)
    profile: dict[str, dict[str, Any]] = field(default_factory=dict)
    past: dict[str, dict[str, Any]] = field(default_factory=dict)

    def count(self, rule: str, checked: int, failed: int) -> None:
        tally = self.checks.setdefault(rule, {"checked": 0, "failed": 0})
        tally["checked"] += checked
        tally["failed"] += failed

    @property
    def result(self) -> Literal["passed", "bad rows", "needs a look"]:
        return "needs a look" if self.warnings else "bad rows" if self.quarantined else "passed"

    def verdict(self) -> str:
        """The overall result, in a sentence or two."""
        rows = f"{self.read:,} row{'' if self.read == 1 else 's'}"
        if self.quarantined:
            were = "was" if self.quarantined == 1 else "were"
            found = f"{self.quarantined:,} of its {rows} {were} set aside, and the others were stored."
        else:
            found = f"None of its {rows} was bad." if self.read > 1 else "It had no bad row."
        if self.warnings:
            return f"This ingest needs a look: it differs from the site's earlier ones. {found}"
        return f"This ingest passed{' in part' if self.quarantined else ''}. {found}"

    def why_fewer_checked(self) -> str | None:
        """None if every row that was read was checked by itself."""
        checked = self.checks.get(READABLE, {}).get("checked", self.read)
        if checked >= self.read:
            return None
        parts = "further parts of jobs that ran in several" if self.format == "swf" else "job steps"
        return (
            f"Of the {self.read:,} rows read, {self.read - checked:,} are {parts}. They were first added to "
            f"their jobs, and so the rules checked {checked:,} rows."
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def summary(self) -> str:
        if self.refused:
            return self.refused
        counts = f"{self.read:,} read, {self.stored:,} stored, {self.merged:,} merged"
        return f"{self.file} ({self.format}): {counts}, {self.quarantined:,} quarantined"
