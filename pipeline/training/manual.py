"""What an operator does to a site's models by hand. None of it waits for a training or an ingest."""

from dataclasses import dataclass

from jobcast.errors import JobcastError
from jobcast.home import Home
from jobcast.models.families import family_named, obstacle
from jobcast.models.registry.locks import swapping
from jobcast.models.registry.tracking import explained
from jobcast.models.registry.versions import CHAMPION, Registry, Version
from jobcast.pipeline.training.checks import tested_model
from jobcast.pipeline.training.contest import narrowed, plan_contests
from jobcast.pipeline.training.data import sample_history, training_history
from jobcast.pipeline.training.judging import Judge
from jobcast.pipeline.training.leftovers import working_on
from jobcast.store.database import open_database
from jobcast.store.jobs import job_counts
from jobcast.store.sites import site_info
from jobcast.targets import TARGETS, target_named


@dataclass(frozen=True)
class Listing:
    version: Version
    aliases: list[str]
    held: bool
    scores: dict[str, float]


def list_models(home: Home, site: str, target: str | None = None) -> list[Listing]:
    site_info(open_database(home), site)
    with explained():
        registry = Registry(home, site)
        aliases, listings = registry.aliases(), []
        for name in [target_named(target).name] if target else TARGETS:
            for version in registry.versions(name) if name in aliases else ():
                own = [alias for alias, number in aliases[name].items() if number == version.number]
                held = CHAMPION in own and registry.is_held(name)
                listings.append(Listing(version, own, held, registry.tracking.scores(version.run_id)))
        return listings


def promote_version(home: Home, site: str, target: str, number: int) -> Version:
    with swapping(home, site) as registry:
        version = registry.version(target_named(target).name, number)
        tested_model(registry, version, sample_history(home, site))
        registry.promote(version, hold=True)
        return version


def promote_family(home: Home, site: str, target: str, family: str) -> Version:
    """Fits a family afresh and serves it, whatever the gate would say."""
    family_named(family)
    own = home.settings.site(site)
    settings = narrowed(own.training, targets=[target_named(target).name], models=[family])
    with working_on(home, site, "by-hand") as registry:
        finished, history = job_counts(open_database(home), site).ran, training_history(home, site)
        contests, left_out = plan_contests(history, settings, {}, own.history_jobs)
        if reason := left_out.get(target) or obstacle(family, target_named(target), history):
            raise JobcastError(f"{family} cannot be trained for {target} at {site}: it {reason}.")
        return Judge(home, registry, history, finished).promote_by_hand(contests[0], family)


def roll_back(home: Home, site: str, target: str) -> Version:
    with swapping(home, site) as registry:
        version = registry.predecessor(target_named(target).name)
        tested_model(registry, version, sample_history(home, site))
        registry.roll_back(version)
        return version


def release(home: Home, site: str, target: str) -> None:
    with swapping(home, site) as registry:
        if not registry.is_held(target_named(target).name):
            raise JobcastError(
                f"The champion of {target} at {site} was not chosen by hand, so there is nothing to release."
            )
        registry.release(target)
