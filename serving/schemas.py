"""What `POST /v1/predict` takes and gives."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from jobcast.errors import JobcastError
from jobcast.job_limits import LAST_MOMENT, MAX_AMOUNT, MAX_SCRIPT, MAX_TEXT
from jobcast.jobs import LATER_COLUMNS
from jobcast.prediction import LEVELS
from jobcast.settings.waste import KindName
from jobcast.targets import TARGETS
from jobcast.units import parse_moment

MAX_QUANTILES = 50
_LONGEST_TIME = 200


def fault_message(fault: Mapping[str, Any]) -> str:
    """One of pydantic's errors, after the field that is wrong."""
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:200]}" for part in fault["loc"])
    cause = "there is no such field" if fault["type"] == "extra_forbidden" else fault["msg"]
    return f"{field[1:200] or 'body'}: {cause[:500]}"


def _epoch_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if len(value) > _LONGEST_TIME:
        raise ValueError(f"a time may have {_LONGEST_TIME} characters at most")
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
Amount = Annotated[float, Field(ge=0, le=MAX_AMOUNT)]
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Level = Annotated[float, Field(ge=float(LEVELS[0]), le=float(LEVELS[-1]))]
TargetName = Annotated[str, AfterValidator(_known_target), Field(json_schema_extra={"enum": [*TARGETS]})]


class Job(BaseModel):
    """The columns that are known at submission, and `eligible`. All are optional. Other later ones are ignored."""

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
    gpu_type: Text | None = None
    eligible: Moment | None = Field(
        None, description="When the job's hold or dependency ended. Its wait counts from then."
    )
    elapsed_seconds: Amount | None = Field(
        None, description="How long a running job has already run. Such a job gets no wait."
    )

    @model_validator(mode="before")
    @classmethod
    def _as_exported(cls, given: Any) -> Any:
        """A row of `jobcast jobs` can be sent as it is: empty means unknown. So can Slurm's eligible time."""
        if not isinstance(given, dict):
            return given
        known = {name: value for name, value in given.items() if value != "" and name not in _LATER}
        if known.get("eligible") in ("Unknown", "None", "N/A"):
            del known["eligible"]
        return known


_LATER = frozenset(LATER_COLUMNS) - {"eligible"}


class PredictRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    site: Annotated[str, Field(max_length=64)]
    jobs: list[Job]
    targets: list[TargetName] | None = Field(
        None,
        description="The targets to predict. The default is every target for which the site has a model.",
    )
    quantiles: list[Level] = Field(
        [],
        max_length=MAX_QUANTILES,
        description="Extra quantile levels. Their values come back in the same order.",
    )
    as_of: Moment | None = Field(
        None, description="Use only the job history from before this time. The default is the present."
    )
    models_as_of: Moment | None = Field(
        None, description="Use the models that were trained for this past time."
    )
    risk: float | None = Field(
        None,
        ge=0.001,
        le=0.5,
        description="The probability that a job exceeds its advised limit. The default is the site's advice_risk.",
    )
    explain: bool = Field(False, description="List the earlier jobs that each prediction is based on.")
    outcomes: bool = Field(False, description="Say how bytes go with the runtime, if the model can.")
    read_directives: bool = Field(False, description="Fill in missing columns from the script's directives.")
    check_partition: bool = Field(
        False, description="Add warnings that say whether a job's partition is unknown or too small."
    )
    check_waste: bool | None = Field(
        None, description="Add waste_warnings. The default is the value of read_directives."
    )
    past_limit: bool = Field(
        False,
        description="Let a runtime pass the job's time limit, since a scheduler takes time to stop a job.",
    )


class Advice(BaseModel):
    """What to ask for. There is none on little evidence, or if it would save little."""

    limit: float = Field(description="A time limit in seconds, or the memory for each node in bytes.")
    risk: float = Field(description="The accepted probability that the job needs more.")
    option: str | None = Field(
        None, description="The memory request in the form that the script uses, such as --mem-per-cpu=512M."
    )


class Precedent(BaseModel):
    """An earlier job that the prediction is based on. Another user's job shows only its weight and amount."""

    own: bool = Field(description="Whether the job is the same user's.")
    weight: float = Field(description="Its share of the prediction, from 0 to 1.")
    amount: float | None = Field(description="What it used.")
    job_id: str | None = None
    name: str | None = None
    end: str | None = None
    state: str | None = None


class Answer(BaseModel):
    """The prediction of one target. An amount has `p10`, `p50` and `p90`, and a class has `probabilities`."""

    estimate: float = Field(description="The best single value: from p10 to p90, or a class from 1 to 4.")
    model: str
    version: int | None = Field(description="The model's version, or null for the fallback.")
    fallback: bool = Field(False, description="True if the site has no trained model.")
    p10: float | None = None
    p50: float | None = None
    p90: float | None = None
    quantiles: list[float] | None = Field(None, description="The values at the request's extra levels.")
    probabilities: list[float] | None = Field(
        None, description="The probability of each of the four classes."
    )
    bytes_per_second: float | None = Field(None, description="The estimate divided by the estimated runtime.")
    advice: Advice | None = None
    soft_limit_seconds: int | None = Field(
        None,
        description="The time by which to backfill a waiting job. Most jobs outlive it, so never kill a job at it.",
    )
    may_exceed_request: bool | None = Field(
        None, description="True if the job may need all the time or memory that it asks for, or more."
    )
    little_evidence: bool = Field(
        description="True if too few jobs have finished to rely on this prediction."
    )
    precedents: list[Precedent] | None = None
    outcomes: list[tuple[float, float, float]] | None = Field(
        None, description="What the job may do: each is a weight, a runtime in seconds and the bytes moved."
    )


class WasteWarning(BaseModel):
    """Jobs like this one timed out, ran out of memory, or left their GPUs or cores idle."""

    kind: KindName
    message: str = Field(description="The evidence and what to do, for a person.")
    wasteful_jobs: int = Field(description="How many of the `similar_jobs` had this waste.")
    similar_jobs: int = Field(description="How many of the user's latest jobs like this one were counted.")
    chance: float = Field(description="The estimated probability that this job has the same waste.")
    job_ids: list[str] | None = Field(None, description="With explain: the wasteful jobs, the latest first.")


class GpuRequest(BaseModel):
    count: float
    type: str | None = Field(description="Null if any type will do.")


class JobPrediction(BaseModel):
    """One job's predictions, each under the name of its target."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Answer]

    job_id: str | None
    gpu_request: GpuRequest | None = Field(
        None, description="With read_directives, if the job asks for GPUs."
    )
    notes: list[str] = Field([], description="With read_directives: what could not be read in the script.")
    warnings: list[str] = Field([], description="With check_partition: why the job may not be able to run.")
    waste_warnings: list[WasteWarning] = Field([], description="With check_waste, and only if there are any.")


class PredictResponse(BaseModel):
    predictions: list[JobPrediction]


class Failure(BaseModel):
    error: str
