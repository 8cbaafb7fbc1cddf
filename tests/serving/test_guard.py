"""What the guard lets through, asked without a server."""

import asyncio
import json

import pytest
from starlette.responses import Response

from jobcast.serving import guard
from jobcast.serving.guard import Guard
from jobcast.serving.tokens import Tokens
from jobcast.store.tokens import digest


async def status(app, headers=(), chunks=(b"",), then=None):
    """With `then`, the body never ends, and that event is set once all of `chunks` have been read."""
    unread, sent = list(chunks), []

    async def receive():
        if not unread:
            then.set()
            await asyncio.Event().wait()
        return {"type": "http.request", "body": unread.pop(0), "more_body": bool(unread or then)}

    async def send(message):
        sent.append(message)

    encoded = [(name.lower().encode(), value.encode()) for name, value in headers]
    scope = {
        "type": "http",
        "path": "/",
        "query_string": b"",
        "server": ("127.0.0.1", 80),
        "headers": encoded,
    }
    await app(scope, receive, send)
    return sent[0]["status"]


def guarded(home, require_tokens=False):
    return Guard(Response(), Tokens(home), require_tokens, max_body_bytes=100_000)


@pytest.mark.parametrize("password", ["", " \n", "f", None])
def test_no_empty_or_cut_secret_opens_the_service(home, password):
    path = home.path / "password"
    path.mkdir() if password is None else path.write_text(password)
    (home.folder("cache") / "tokens.json").write_text(json.dumps({digest(""): [None, "read"]}))
    app = guarded(home, require_tokens=True)
    assert asyncio.run(status(app)) == 401
    for value in "", "Bearer", "Bearer  ", "Bearer f", "Basic", "Basic Og==", "Basic YWRtaW46":
        assert asyncio.run(status(app, [("Authorization", value)])) == 401


@pytest.mark.parametrize("saved", ["", "[]", '{"a": 1}'])
def test_a_new_password_replaces_the_old_at_the_next_refresh_whatever_is_saved(home, saved):
    (home.folder("cache") / "tokens.json").write_text(saved)
    tokens, old = Tokens(home), home.password()
    (home.path / "password").write_text("")
    tokens.refresh()
    assert tokens.grant(f"Bearer {old}") is None
    assert tokens.grant(f"Bearer {home.password()}").scope == "read"


def test_a_request_that_came_through_a_proxy_needs_a_token(home):
    app = guarded(home)
    names = """X-Real-IP X-Forwarded-For X-Forwarded-Host X-Forwarded-Proto X_Forwarded_Port Forwarded Via Client-IP
    True-Client-IP CF-Connecting-IP X-Cluster-Client-IP X-Original-URL X-Envoy-External-Address X-Host CDN-Loop"""
    assert [name for name in names.split() if asyncio.run(status(app, [(name, "")])) != 401] == []
    for name in "User-Agent", "Origin", "X-Request-Id", "X-Requested-With", "traceparent":
        assert asyncio.run(status(app, [(name, "x")])) == 200


def test_unfinished_bodies_hold_bounded_memory_for_a_bounded_time_and_keep_no_small_one_out(
    home, monkeypatch
):
    monkeypatch.setattr(guard, "BODY_SECONDS", 0.2)
    app, full = guarded(home), [b" " * 100_000]

    async def ask():
        events = [asyncio.Event() for _ in range(guard.HELD_BODIES)]
        slow = asyncio.gather(*(status(app, chunks=full, then=event) for event in events))
        await events[-1].wait()
        assert await status(app, chunks=full) == 503
        assert await status(app, chunks=[b"{}"]) == 200
        assert set(await slow) == {408}
        assert await status(app, chunks=full) == 200

    asyncio.run(ask())
