"""How a site's models are trained and chosen."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from jobcast.settings.base import Section


class TrainingSettings(Section):
    budget: Literal["standard", "full"] = "standard"
    models: list[str] | None = None
    targets: list[str] | None = None
    holdout_jobs: PositiveInt = 10_000
    window_jobs: PositiveInt = 300_000
    fit_jobs: PositiveInt = 200_000
    max_fits: PositiveInt = 4
    retrain_every_jobs: PositiveInt = 2_500
    retrain_hours: PositiveFloat = 168
    ingest_lag_seconds: NonNegativeFloat = 300
    amount_score: Literal["mean_accuracy", "median_accuracy"] = "mean_accuracy"
    class_score: Literal["kappa", "accuracy"] = "kappa"
    seed: NonNegativeInt = 0
    options: dict[str, dict[str, bool | int | float | str]] = Field(default_factory=dict)

    def score_of(self, is_class: bool) -> str:
        """The score that champions are chosen on."""
        return self.class_score if is_class else self.amount_score
