"""How a site's logs are read."""

import re
import shlex
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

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
    # The CPUs of one node, by queue or for "*". A job that held all of them had its nodes' energy to itself.
    # 0 says that no job of the queue did.
    node_cpus: dict[str, NonNegativeInt] = Field(default_factory=dict)
    max_file_bytes: PositiveInt = 256 * 2**30
    max_expansion: PositiveInt = 500


class SourceSettings(ReadSettings):
    """Where scheduled ingest finds records: a file, folder or glob, a command's output, or Prometheus."""

    path: str | None = None
    command: list[str] | str | None = None
    timeout_seconds: PositiveFloat = 600
    prometheus_url: str | None = None
    read_query: str | None = None
    write_query: str | None = None
    step_seconds: int = Field(60, ge=10, le=3600)
    backfill_days: float = Field(30, ge=1, le=400)
    token_file: str | None = None
    token_variable: str | None = None
    username: str | None = None
    password_file: str | None = None
    password_variable: str | None = None
    ca_file: str | None = None

    @property
    def words(self) -> list[str]:
        """The command's words; none for a path."""
        return shlex.split(self.command) if isinstance(self.command, str) else self.command or []

    @field_validator("prometheus_url")
    @classmethod
    def _is_a_plain_address(cls, url: str) -> str:
        if "@" in url:
            raise ValueError("messages show the address, so give username and password_file instead")
        parts = urlsplit(url)
        if not re.fullmatch(r"https?://[!-~]+", url) or not parts.hostname or re.search("[?#]", url):
            raise ValueError("write it like http://HOST:9090, with a path if the server has one")
        if parts.port == 0:
            raise ValueError("0 is not a port")
        return url

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if sum(map(bool, [self.path, self.command, self.prometheus_url])) != 1:
            raise ValueError("a source needs either path or command or prometheus_url")
        if bool(self.prometheus_url) != bool(self.read_query or self.write_query):
            raise ValueError("prometheus_url goes with read_query, write_query or both")
        passwords = [self.password_file, self.password_variable]
        if sum(map(bool, [self.token_file, self.token_variable, *passwords])) > 1:
            raise ValueError(
                "give only one of token_file, token_variable, password_file and password_variable"
            )
        if bool(self.username) != any(passwords):
            raise ValueError("username goes with password_file or password_variable")
        return self


class IngestSettings(ReadSettings):
    sources: list[SourceSettings] = Field(default_factory=list)
    on_change: Literal["warn", "refuse"] = "warn"

    @field_validator("sources")
    @classmethod
    def _has_one_total(cls, sources: list[SourceSettings]) -> list[SourceSettings]:
        if sum(bool(source.prometheus_url) for source in sources) > 1:
            raise ValueError("a site has one Prometheus source. Add file systems up in its queries")
        return sources
