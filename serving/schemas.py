"""What `POST /v1/predict` takes and gives."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from jobcast.errors import JobcastError
from jobcast.jobs import LATER_COLUMNS
from jobcast.prediction import LEVELS
from jobcast.targets import TARGETS
from jobcast.units import parse_moment

MAX_TEXT = 65_536
MAX_SCRIPT = 4 * 2**20
LAST_MOMENT = 32_503_680_000  # The year 3000.


def _epoch_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return parse_moment(value)
    except JobcastError as error:
        raise ValueError(str(error)) from None


def _known_target(name: str) -> str:
    if name not in TARGETS:
        raise ValueError(f"choose from {', '.join(TARGETS)}")
    return name


Moment = Annotated[
    float, Field(ge=0, le=LAST_MOMENT), BeforeValidator(_epoch_seconds, json_schema_input_type=str | float)
]
Amount = Annotated[float, Field(ge=0, le=1e18)]
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Level = Annotated[float, Field(ge=float(LEVELS[0]), le=float(LEVELS[-1]))]
TargetName = Annotated[str, AfterValidator(_known_target), Field(json_schema_extra={"enum": [*TARGETS]})]


class Job(BaseModel):
    """The submission columns of the job table, all optional. Its later columns are ignored."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    job_id: Text | None = None
    submit: Moment | None = None
    user: Text | None = None
    account: Text | None = None
    queue: Text | None = None
    name: Text | None = None
    workdir: Text | None = None
    nodes: Amount | None = None
    cpus: Amount | None = None
    gpus: Amount | None = None
    requested_seconds: Amount | None = None
    requested_memory_bytes: Amount | None = None
    qos: Text | None = None
    interactive: bool | None = None
    besteffort: bool | None = None
    reservation: Text | None = None
    dependency: Text | None = None
    raw_id: Text | None = None
    array_id: Text | None = None
    array_index: Amount | None = None
    script: Annotated[str, Field(max_length=MAX_SCRIPT)] | None = None
    elapsed_seconds: Amount | None = Field(None, description="How long a running job has already run.")

    @model_validator(mode="before")
    @classmethod
    def _as_exported(cls, given: Any) -> Any:
        """A row of `jobcast jobs` can be sent as it is: empty means unknown."""
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value != "" and name not in _LATER}


_LATER = frozenset(LATER_COLUMNS)


class PredictRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    site: Annotated[str, Field(max_length=64)]
    jobs: list[Job]
    targets: list[TargetName] | None = Field(None, description="By default, all that the site has.")
    quantiles: list[Level] = Field([], max_length=50, description="Further levels to answer, in order.")
    as_of: Moment | None = Field(None, description="History is cut there. By default, now.")
    models_as_of: Moment | None = Field(None, description="Use the models trained for this past moment.")
    risk: float | None = Field(None, ge=0.001, le=0.5, description="Of the advice. By default, the site's.")
    explain: bool = Field(False, description="List the earlier jobs that each answer rests on.")
    read_directives: bool = Field(False, description="Fill missing columns from the script's directives.")


class Advice(BaseModel):
    limit: float = Field(description="A time limit in seconds, or a memory request in bytes.")
    risk: float


class Precedent(BaseModel):
    """Another user's job shows only its weight and amount."""

    own: bool
    weight: float
    amount: float | None
    job_id: str | None = None
    name: str | None = None
    end: str | None = None
    state: str | None = None


class Answer(BaseModel):
    """An amount has `p10`, `p50` and `p90`. A class has an `estimate` of 1 to 4 and `probabilities`."""

    estimate: float
    model: str
    version: int | None = Field(description="None for the fallback of a site that has no champion.")
    fallback: bool = False
    p10: float | None = None
    p50: float | None = None
    p90: float | None = None
    quantiles: list[float] | None = None
    probabilities: list[float] | None = None
    bytes_per_second: float | None = None
    advice: Advice | None = None
    little_evidence: bool | None = None
    precedents: list[Precedent] | None = None


class JobPrediction(BaseModel):
    """`job_id`, and an answer under each target's name."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Answer]

    job_id: str | None


class PredictResponse(BaseModel):
    predictions: list[JobPrediction]


class Failure(BaseModel):
    error: str
