"""`jobcast.toml`. Every setting is optional; `[defaults]` holds what `[sites.NAME]` does not say."""

import tomllib
from pathlib import Path
from typing import Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, field_validator

from jobcast.errors import InputError
from jobcast.settings.base import Section
from jobcast.settings.forecast import ForecastSettings
from jobcast.settings.ingest import IngestSettings
from jobcast.settings.prices import Prices
from jobcast.settings.slurm import SlurmSettings
from jobcast.settings.training import TrainingSettings
from jobcast.settings.waste import WarningSettings
from jobcast.text import read_text


def is_timezone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return False
    return True


class ScheduleSettings(Section):
    """How often `jobcast up` does each thing. A check scores what was served, prunes, and trains if that is due."""

    ingest_seconds: PositiveInt = 300
    check_seconds: PositiveInt = 1_800
    forecast_seconds: PositiveInt = 3_600


class SiteSettings(Section):
    timezone: str | None = None
    capacity_cpus: PositiveInt | None = None
    capacity_gpus: PositiveInt | None = None
    capacity_nodes: PositiveInt | None = None
    main_unit: Literal["gpu", "node", "core"] | None = None
    prices: Prices = Prices()
    advice_risk: float = Field(0.05, ge=0.001, le=0.5)
    history_jobs: PositiveInt = 50_000
    retention_days: PositiveFloat = 90
    stale_data_hours: PositiveFloat = 24
    schedule: ScheduleSettings = ScheduleSettings()
    slurm: SlurmSettings | None = None
    ingest: IngestSettings = IngestSettings()
    training: TrainingSettings = TrainingSettings()
    forecast: ForecastSettings = ForecastSettings()
    warnings: WarningSettings = WarningSettings()

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        if not is_timezone(name):
            raise ValueError(f"{name!r} is not a time zone; write it like Europe/Paris")
        return name


class ServiceSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(3000, ge=1, le=65535)
    require_tokens: bool = False
    refresh_seconds: PositiveFloat = 10
    max_body_bytes: PositiveInt = 32 * 2**20
    max_jobs_per_request: PositiveInt = 10_000


class UpSettings(Section):
    mlflow_port: int = Field(5000, ge=1, le=65535)
    prefect_port: int = Field(4200, ge=1, le=65535)
    poll_seconds: PositiveInt = 10
    parallel_runs: PositiveInt = 4


class Settings(Section):
    database_url: str | None = None
    mlflow_url: str | None = None
    dask_address: str | None = None
    service: ServiceSettings = ServiceSettings()
    up: UpSettings = UpSettings()
    defaults: SiteSettings = SiteSettings()
    sites: dict[str, SiteSettings] = Field(default_factory=dict)

    def site(self, name: str) -> SiteSettings:
        return self.sites.get(name, self.defaults)


def settings_text(path: Path) -> str:
    return read_text(path) if path.exists() else ""


def load_settings(path: Path) -> Settings:
    try:
        tables = tomllib.loads(settings_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(str(path), f"not valid TOML: {error}") from None
    if isinstance(tables.get("sites"), dict):
        defaults = tables.get("defaults", {})
        tables["sites"] = {name: _over(defaults, own) for name, own in tables["sites"].items()}
    try:
        return Settings.model_validate(tables)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = "there is no such setting" if fault["type"] == "extra_forbidden" else fault["msg"]
        raise InputError(str(path), f"{'.'.join(map(str, fault['loc']))}: {cause}") from None


def _over(defaults: Any, own: Any) -> Any:
    if isinstance(defaults, dict) and isinstance(own, dict):
        return defaults | {key: _over(defaults.get(key), value) for key, value in own.items()}
    return own
