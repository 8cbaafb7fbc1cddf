"""A browser's sign-in. Its cookie holds a token's hash, encrypted with the home's own key, and never the token.

So the cookie ends with its token, it opens nothing else on the same host, and the store's hashes cannot make one.
"""

import hashlib
from collections.abc import Mapping
from contextlib import suppress

from cryptography.fernet import Fernet, InvalidToken
from filelock import FileLock

from jobcast.files import replacing
from jobcast.home import Home

SESSION_SECONDS = 14 * 86_400


class Sessions:
    def __init__(self, home: Home) -> None:
        self._home, self._path = home, home.path / "session-key"
        self._key: bytes | None = None

    @property
    def cookie_name(self) -> str:
        """Browsers share cookies between the ports of a host, so each home has a name of its own."""
        return f"jobcast_{hashlib.sha256(self._known_key() or b'').hexdigest()[:8]}"

    def begin(self, token_hash: str) -> str:
        """The cookie's value. Ask for its name afterwards."""
        self._key = self._known_key() or self._new_key()
        return Fernet(self._key).encrypt(token_hash.encode()).decode()

    def token_hash(self, cookies: Mapping[str, str]) -> str | None:
        """Of the token that signed this browser in, unless the cookie is missing, changed or too old."""
        if not cookies or (key := self._known_key()) is None:
            return None
        try:
            return Fernet(key).decrypt(cookies.get(self.cookie_name, "").encode(), SESSION_SECONDS).decode()
        except InvalidToken:
            return None

    def _known_key(self) -> bytes | None:
        if self._key is None:
            with suppress(OSError, ValueError):
                Fernet(key := self._path.read_bytes().strip())
                self._key = key
        return self._key

    def _new_key(self) -> bytes:
        key = Fernet.generate_key()
        # On a full disk the key is only held, and a restart signs everyone out.
        with suppress(OSError), FileLock(self._home.folder("locks") / "session-key.lock"):
            if of_another_worker := self._known_key():
                return of_another_worker
            with replacing(self._path) as draft:
                draft.chmod(0o600)
                draft.write_bytes(key)
        return key
