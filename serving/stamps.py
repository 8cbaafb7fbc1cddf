"""Which versions are a site's champions. Asking MLflow takes tens of milliseconds, and more with every version."""

import time

from jobcast.home import Home
from jobcast.models.registry.versions import CHAMPION, Registry, Stamp

# A file's time is coarse, so a second write can leave it the same unless the first is this old.
SETTLED_SECONDS = 3


class ChampionStamps:
    """Where the registry is a file of the home, it is asked only if that file has changed."""

    def __init__(self, home: Home, registry: Registry) -> None:
        self.registry = registry
        is_file = not home.settings.mlflow_url and home.database_url.startswith("sqlite")
        self._folder = home.path / "mlflow" if is_file else None
        self._seen: list[tuple[int, int, float]] = []
        self._stamps: dict[str, Stamp] = {}

    def current(self) -> dict[str, Stamp]:
        files = self._settled_files()
        if not files or files != self._seen:
            self._stamps = self.registry.stamps(CHAMPION)
            self._seen = files
        return self._stamps

    def _settled_files(self) -> list[tuple[int, int, float]]:
        try:
            found = [path.stat() for path in sorted(self._folder.glob("mlflow.db*"))] if self._folder else []
        except OSError:
            return []
        if any(time.time() < each.st_ctime + SETTLED_SECONDS for each in found):
            return []
        return [(each.st_ino, each.st_size, each.st_ctime) for each in found]
