"""The service's routes behind its guard, in this process."""

from fastapi.testclient import TestClient

from jobcast.serving.champions import Champions
from jobcast.serving.guard import Guard
from jobcast.serving.recorder import Recorder
from jobcast.serving.routes import build_app
from jobcast.serving.tokens import Tokens
from jobcast.serving.web.sign_in import refusal


class Guarded:
    """After creating or revoking a token, call `tokens.refresh()`, as the service does by itself."""

    def __init__(self, home):
        self.home, self.tokens, self.recorder = home, Tokens(home), Recorder(home)
        self.app = build_app(Champions(home), self.recorder)
        self.tokens.refresh()

    def client(self, token=None, headers=None, url="http://jobcast.example"):
        guard = Guard(self.app, self.tokens, False, 100_000, refusal)
        bearer = {"Authorization": f"Bearer {token}"} if token else {}
        return TestClient(guard, url, headers=bearer | (headers or {}), follow_redirects=False)
