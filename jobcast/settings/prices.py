"""What a site charges."""

from typing import Annotated

from pydantic import Field

from jobcast.settings.base import Section

_Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Rates(Section):
    """A job costs the sum of all that have a price. `gpu_types` replaces `gpu_hour` for GPUs of those types."""

    core_hour: _Price | None = None
    gpu_hour: _Price | None = None
    node_hour: _Price | None = None
    memory_gib_hour: _Price | None = None
    kwh: _Price | None = None
    gpu_types: dict[str, _Price] = Field(default_factory=dict)


class Prices(Rates):
    """What `queues` says of a queue replaces the site's price of the same thing."""

    currency: str = Field("", max_length=16)
    queues: dict[str, Rates] = Field(default_factory=dict)

    @property
    def are_given(self) -> bool:
        return bool(self.model_dump(exclude_defaults=True, exclude={"currency"}))
