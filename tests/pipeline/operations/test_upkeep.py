from jobcast.models.registry.versions import Registry
from jobcast.pipeline.operations import upkeep
from jobcast.pipeline.training.train import train_site
from jobcast.store.database import open_database
from jobcast.store.served import load_served
from jobcast.store.sites import site_names
from support.sites import by_user, serve_for, steady_jobs


def test_pruning_keeps_the_champion_and_erasing_and_removing_leave_nothing(trained):
    serve_for(trained, steady_jobs(0, 10, by_user), 1)
    assert upkeep.erase_user(trained, "s", "u1") == 80
    assert len(load_served(open_database(trained), "s")) == 8
    assert train_site(trained, "s").decisions[0].version == 2
    assert upkeep.prune(trained, "s") == {"versions": 0, "runs": 0, "predictions": 8, "forecasts": 0}
    assert upkeep.prune(trained, "s", days=0) == {"versions": 1, "runs": 3, "predictions": 0, "forecasts": 0}
    registry = Registry(trained, "s")
    assert registry.load(registry.champion("runtime")).name == "last2"
    upkeep.remove_site(trained, "s")
    assert (site_names(open_database(trained)), registry.aliases(), registry.tracking.runs()) == ([], {}, [])
    assert not list((trained.path / "mlflow" / "artifacts" / "s").iterdir())
