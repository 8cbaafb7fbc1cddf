"""Tokens for the service. Only their hashes are kept; they are random enough to need no salt."""

import hashlib
import secrets
import time
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Engine, insert, select

from jobcast.errors import JobcastError
from jobcast.store import revocations
from jobcast.store.schema.jobs import sites
from jobcast.store.schema.operations import tokens
from jobcast.store.sites import site_info

SCOPES = ("predict", "read", "user", "portal")
LONGEST_USER = 200
_ID_LENGTH = 8


class Grant(NamedTuple):
    """`site` is None for the home's own password, which opens every site. `user` is whom a token is bound to."""

    site: str | None
    scope: str
    user: str | None = None


@dataclass(frozen=True)
class TokenInfo:
    id: str
    scope: str
    label: str
    created: float
    user: str | None = None


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def is_user_name(name: str) -> bool:
    return 0 < len(name) <= LONGEST_USER and name.isprintable() and name == name.strip()


def scope_for(scope: str, user: str | None) -> str:
    """A token that is bound to a user has the scope `user`, whichever scope was asked for."""
    if scope not in SCOPES:
        raise JobcastError(f"There is no scope {scope!r}. Choose from: {', '.join(SCOPES)}.")
    if user is None:
        if scope == "user":
            raise JobcastError("A token with the scope 'user' needs a user. Add: --user NAME")
        return scope
    if scope == "portal":
        raise JobcastError("A portal's token names its user in each request. Leave out --user.")
    if not is_user_name(user):
        raise JobcastError(
            f"{user[:LONGEST_USER]!r} cannot name a user. Give the name as the site's log has it, "
            f"in up to {LONGEST_USER} characters."
        )
    return "user"


def create_token(engine: Engine, site: str, scope: str, label: str = "", user: str | None = None) -> str:
    scope = scope_for(scope, user)
    token, site_id = "jc_" + secrets.token_urlsafe(32), site_info(engine, site).id
    with engine.begin() as connection:
        row = {
            "digest": digest(token),
            "site_id": site_id,
            "scope": scope,
            "label": label,
            "created": time.time(),
            "user": user,
        }
        connection.execute(insert(tokens), row)
    return token


def list_tokens(engine: Engine, site: str) -> list[TokenInfo]:
    query = select(tokens).where(tokens.c.site_id == site_info(engine, site).id).order_by(tokens.c.created)
    with engine.connect() as connection:
        rows = connection.execute(query.where(tokens.c.digest.not_in(revocations.pending(engine))))
        return [TokenInfo(t.digest[:_ID_LENGTH], t.scope, t.label, t.created, t.user) for t in rows]


def revoke_token(engine: Engine, site: str, token_id: str) -> None:
    if token_id not in {token.id for token in list_tokens(engine, site)}:
        raise JobcastError(f"{site} has no token {token_id!r}. See `jobcast tokens list --site {site}`.")
    own = tokens.c.site_id == site_info(engine, site).id
    with engine.connect() as connection:
        digests = connection.scalars(
            select(tokens.c.digest).where(own, tokens.c.digest.startswith(token_id))
        ).all()
    revocations.revoke(engine, digests)


def grants(engine: Engine) -> dict[str, Grant]:
    valid = tokens.c.digest.not_in(revocations.pending(engine))
    with engine.connect() as connection:
        rows = connection.execute(
            select(tokens.c.digest, sites.c.name, tokens.c.scope, tokens.c.user).join(sites).where(valid)
        )
        return {key: Grant(*grant) for key, *grant in rows}
