"""How a site's logs are read."""

import shlex
from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from jobcast.settings.base import Section


class ReadSettings(Section):
    """What a file cannot say of itself. A flag wins over a source's setting, and that over the site's."""

    format: str | None = None
    columns: list[str] | None = None
    mapping: dict[str, str] = Field(default_factory=dict)
    states: dict[str, str] = Field(default_factory=dict)
    date_format: str | None = None
    decimal: Literal["point", "comma"] | None = None
    lustre_job_id: str = "%j"
    colmet_memory: Literal["ranks", "threads"] = "ranks"
    # LSF_UNIT_FOR_LIMITS of lsf.conf. Without it, an amount of memory with no unit is unknown.
    lsf_memory_unit: Literal["KB", "MB", "GB", "TB", "PB", "EB"] | None = None
    max_file_bytes: PositiveInt = 256 * 2**30
    max_expansion: PositiveInt = 500


class SourceSettings(ReadSettings):
    """Where scheduled ingest finds records: a file, folder or glob, or the output of a command."""

    path: str | None = None
    command: list[str] | str | None = None
    timeout_seconds: PositiveFloat = 600

    @property
    def words(self) -> list[str]:
        """The command's words; none for a path."""
        return shlex.split(self.command) if isinstance(self.command, str) else self.command or []

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if bool(self.path) == bool(self.command):
            raise ValueError("a source needs either path or command")
        return self


class IngestSettings(ReadSettings):
    sources: list[SourceSettings] = Field(default_factory=list)
    on_change: Literal["warn", "refuse"] = "warn"
