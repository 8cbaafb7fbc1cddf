"""The BentoML service of the home that `JOBCAST_HOME` names.

`jobcast serve` runs it in one process. `bentoml serve jobcast.serving.service:Jobcast` runs it too.
"""

import os
import threading
from collections.abc import Callable

import bentoml
from starlette.types import ASGIApp, Receive, Scope, Send

from jobcast.home import Home
from jobcast.serving.champions import Champions, log
from jobcast.serving.guard import Guard
from jobcast.serving.interpreter import freeze_libraries, prepare_interpreter
from jobcast.serving.paths import UNKNOWN
from jobcast.serving.readiness import Readiness
from jobcast.serving.recorder import Recorder
from jobcast.serving.refresher import Refresher
from jobcast.serving.routes import build_app
from jobcast.serving.tokens import Tokens
from jobcast.serving.web.sign_in import refusal
from jobcast.serving.when.compiling import compile_simulator
from jobcast.store.database import prepare_for_threads

prepare_for_threads()
prepare_interpreter()
_home = Home()
_settings = _home.settings.service
_champions, _tokens, _recorder = Champions(_home), Tokens(_home), Recorder(_home)
_app = build_app(_champions, _recorder)
# A service started for one command loads only the site that it is asked about.
_is_private = "JOBCAST_PRIVATE" in os.environ
_refresher = Refresher(_champions)
_readiness = Readiness(_champions, _refresher)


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
        self._stop_compiling: Callable[[], None] = lambda: None
        self._attempt(_tokens.refresh)
        self._begin(_tokens.refresh, _recorder.flush)
        if not _is_private:
            self._begin(_refresher.refresh_all)
            self._begin(self._prepare_pages)
            self._attempt(self._compile)

    def _prepare_pages(self) -> None:
        with _readiness.preparing_pages():
            freeze_libraries()
            _app.state.web.warm()

    def _compile(self) -> None:
        self._stop_compiling = compile_simulator()

    async def __is_ready__(self) -> bool:
        return _is_private or _readiness.is_ready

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
