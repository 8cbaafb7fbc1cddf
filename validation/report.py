"""What happened to one file."""

from dataclasses import asdict, dataclass, field
from typing import Any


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

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def summary(self) -> str:
        if self.refused:
            return self.refused
        counts = f"{self.read:,} read, {self.stored:,} stored, {self.merged:,} merged"
        return f"{self.file} ({self.format}): {counts}, {self.quarantined:,} quarantined"
