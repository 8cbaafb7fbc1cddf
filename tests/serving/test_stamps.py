from jobcast.models.registry.versions import Registry
from jobcast.serving import stamps
from jobcast.serving.stamps import ChampionStamps


def test_the_registry_is_asked_again_only_while_or_after_its_file_changes(new_home, monkeypatch):
    home, asked = new_home(), []
    registry = Registry(home, "s")
    monkeypatch.setattr(registry, "stamps", asked.append)
    champions = ChampionStamps(home, registry)

    def questions(settled_seconds):
        monkeypatch.setattr(stamps, "SETTLED_SECONDS", settled_seconds)
        asked.clear()
        for _ in range(3):
            champions.current()
        return len(asked)

    assert questions(3600) == 3
    assert questions(-1) == 1
    assert questions(-1) == 0
    registry.tracking.client.create_registered_model("s.runtime")
    assert questions(-1) == 1
