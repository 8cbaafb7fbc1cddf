"""Which warnings of waste a site gives."""

from typing import Literal, get_args

from pydantic import Field

from jobcast.settings.base import Section

KindName = Literal["timeout", "out_of_memory", "idle_gpus", "idle_cores"]


class WarningSettings(Section):
    """A warning is given if its estimated chance of being right is `least_chance` or more."""

    kinds: tuple[KindName, ...] = get_args(KindName)
    least_chance: float = Field(0.65, ge=0.1, le=0.99)
