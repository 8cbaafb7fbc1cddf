"""The BentoML service of the home that `JOBCAST_HOME` names.

`jobcast serve` runs it in one process. `bentoml serve jobcast.serving.service:Jobcast` runs it too.
"""

import math
import os
import threading
import time
from collections.abc import Callable

import bentoml
from starlette.types import ASGIApp, Receive, Scope, Send

from jobcast.home import Home
from jobcast.serving.champions import Champions, log
from jobcast.serving.guard import Guard
from jobcast.serving.interpreter import freeze_libraries, prepare_interpreter
from jobcast.serving.paths import UNKNOWN
from jobcast.serving.recorder import Recorder
from jobcast.serving.refresher import Refresher
from jobcast.serving.routes import build_app
from jobcast.serving.tokens import Tokens
from jobcast.serving.web.sign_in import refusal
from jobcast.serving.when.compiling import compile_simulator
from jobcast.store.database import prepare_for_threads

# A large site's pages take seconds to prepare. The service is ready after this long, even if they are not.
PAGES_SECONDS = 20.0

prepare_for_threads()
prepare_interpreter()
_home = Home()
_settings = _home.settings.service
_champions, _tokens, _recorder = Champions(_home), Tokens(_home), Recorder(_home)
_app = build_app(_champions, _recorder)
# A service started for one command loads only the site that it is asked about.
_refresher = None if "JOBCAST_PRIVATE" in os.environ else Refresher(_champions)


class OwnIndex:
    """BentoML's page at / loads a tracker from outside, so jobcast's own takes its place. So does its 404."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (_app if scope.get("path") in ("/", UNKNOWN) else self._app)(scope, receive, send)


@bentoml.service(name="jobcast", traffic={"timeout": 600}, logging={"access": {"enabled": False}})
@bentoml.asgi_app(_app)
class Jobcast:
    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._pages_due = math.inf
        self._stop_compiling: Callable[[], None] = lambda: None
        self._attempt(_tokens.refresh)
        self._begin(_tokens.refresh, _recorder.flush)
        if _refresher:
            self._begin(_refresher.refresh_all)
            self._begin(self._prepare_pages)
            self._attempt(self._compile)

    def _prepare_pages(self) -> None:
        """The pages are prepared as soon as the sites are loaded, and do not slow that down."""
        while _refresher and not _refresher.is_ready and not self._stopping.wait(0.2):
            pass
        self._pages_due = min(self._pages_due, time.monotonic() + PAGES_SECONDS)
        freeze_libraries()
        _app.state.web.warm()
        self._pages_due = -math.inf

    def _compile(self) -> None:
        self._stop_compiling = compile_simulator()

    async def __is_ready__(self) -> bool:
        if _refresher is None or not _refresher.is_ready:
            return _refresher is None
        is_small = all(state.history.is_whole for state in list(_champions.states.values()))
        return is_small or time.monotonic() >= self._pages_due

    def _begin(self, *steps: Callable[[], None]) -> None:
        threading.Thread(target=self._repeat, args=steps, daemon=True).start()

    def _repeat(self, *steps: Callable[[], None]) -> None:
        while True:
            for step in steps:
                self._attempt(step)
            if self._stopping.wait(_settings.refresh_seconds):
                return

    @staticmethod
    def _attempt(step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:  # The next round tries again; meanwhile the last good state answers.
            log.warning("%s failed: %s", step.__qualname__, str(error).partition("\n")[0])

    @bentoml.on_shutdown  # type: ignore[untyped-decorator]
    def stop(self) -> None:
        self._stopping.set()
        self._stop_compiling()
        self._attempt(_recorder.flush)


Jobcast.add_asgi_middleware(  # type: ignore[attr-defined]
    Guard,
    tokens=_tokens,
    require_tokens=_settings.require_tokens or "JOBCAST_REQUIRE_TOKENS" in os.environ,
    max_body_bytes=_settings.max_body_bytes,
    refuse=refusal,
)
Jobcast.add_asgi_middleware(OwnIndex)  # type: ignore[attr-defined]
