"""Whether `jobcast train` would work, so that no message recommends it when it would refuse."""

from jobcast.errors import JobcastError
from jobcast.features.history import History
from jobcast.home import Home
from jobcast.models.families import families_of
from jobcast.pipeline.training.contest import new_model, plan_contests
from jobcast.pipeline.training.data import outline
from jobcast.settings.training import TrainingSettings
from jobcast.targets import RUNTIME, WAIT, target_named


def check_settings(settings: TrainingSettings) -> None:
    for target in settings.targets or ():
        target_named(target)
    for family in {*(settings.models or ()), *settings.options}:
        new_model(family, WAIT if family in families_of(WAIT) else RUNTIME, settings)


def why_not_trainable(history: History, settings: TrainingSettings) -> str | None:
    """A sentence, or None if a training would run."""
    try:
        check_settings(settings)
    except JobcastError:
        return "Correct the site's training settings first."
    contests, left_out = plan_contests(history, settings, {})
    if contests:
        return None
    target, reason = next(iter(left_out.items()))
    return f"It is too early to train: {target} {reason}."


def first_training(home: Home, site: str) -> str:
    """What to tell the operator of a site that has no models."""
    history = outline(home, site)
    return (
        why_not_trainable(history, home.settings.site(site).training) or f"Run: jobcast train --site {site}"
    )
