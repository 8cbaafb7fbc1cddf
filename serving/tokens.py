"""The tokens that the service accepts."""

import base64
import binascii
import json
from contextlib import suppress

from jobcast.errors import JobcastError
from jobcast.files import replacing
from jobcast.home import Home
from jobcast.serving.sessions import Sessions
from jobcast.store.database import open_database
from jobcast.store.tokens import Grant, digest, grants


class Tokens:
    """The tokens' hashes, in memory and on disk, so that they still work while the store is down."""

    def __init__(self, home: Home) -> None:
        self._home, self._saved = home, home.path / "cache" / "tokens.json"
        self._operator: str | None = None
        with suppress(JobcastError):  # Until there is a password, none opens anything. `refresh` says why.
            self._operator = digest(home.password())
        try:
            self._grants = {key: Grant(*grant) for key, grant in json.loads(self._saved.read_text()).items()}
        except (OSError, ValueError, TypeError, AttributeError):
            self._grants = {}
        self._is_saved = True
        self.sessions = Sessions(home)

    def refresh(self) -> None:
        try:
            current = grants(open_database(self._home))
            if current != self._grants or not self._is_saved:
                self._save(current)
        finally:
            self._operator = digest(self._home.password())

    def _save(self, current: dict[str, Grant]) -> None:
        self._grants, self._is_saved = current, False
        try:
            with replacing(self._home.folder("cache") / self._saved.name) as path:
                path.write_text(json.dumps(current))
        except OSError:
            # The old file could bring a revoked token back.
            self._saved.unlink(missing_ok=True)
            raise
        self._is_saved = True

    def grant(self, authorization: str) -> Grant | None:
        """Reads a bearer token, or a browser's basic credentials whose password is the token."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() == "basic":
            try:
                token = base64.b64decode(token).decode("latin-1").partition(":")[2]
            except (binascii.Error, ValueError):
                return None
        return self.grant_of(digest(token.strip())) if token.strip() else None

    def grant_of(self, key: str) -> Grant | None:
        """`key` is a token's hash."""
        return Grant(None, "read") if key == self._operator else self._grants.get(key)
