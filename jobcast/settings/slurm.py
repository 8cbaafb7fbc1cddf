"""How a live Slurm is read, and what may be changed in it. By default, nothing."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from jobcast.settings.base import Section

Mode = Literal["off", "dry-run", "on"]


class SlurmSettings(Section):
    bin_folder: str | None = None
    conf: str | None = None
    timeout_seconds: PositiveFloat = 120
    history_days: PositiveInt = 90
    window_days: PositiveInt = 3
    scripts: bool = True
    max_changes_per_poll: PositiveInt = 500

    comment: Mode = "off"

    licences: Mode = "off"
    licence: str = Field("iobw", pattern=r"^[\w.@-]+$")
    pool_bytes_per_second: PositiveFloat | None = None

    limits: Mode = "off"
    limit_risk: float = Field(0.01, ge=0.001, le=0.2)
    limit_partitions: list[str] = Field(default_factory=list)
    limit_users: list[str] = Field(default_factory=list)
    min_limit_seconds: PositiveInt = 900

    soft_limits: Mode = "off"
    soft_limit_partitions: list[str] = Field(default_factory=list)
    # None is `jobcast.soft_limits.MAX_DELAY_SECONDS`. Importing that here would slow every command's start.
    soft_limit_max_delay_seconds: PositiveFloat | None = None
    soft_limit_trial_options: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _changes_have_their_settings(self) -> Self:
        if self.limits != "off" and not (self.limit_partitions or self.limit_users):
            raise ValueError("limits needs limit_partitions or limit_users, to say whose jobs it may change")
        if self.licences != "off" and self.pool_bytes_per_second is None:
            raise ValueError(
                "licences needs pool_bytes_per_second, the bandwidth that the whole pool stands for"
            )
        return self
