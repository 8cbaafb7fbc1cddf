"""Who is asking, and what they may see. The guard decides who; each route then scopes its own answer."""

from dataclasses import dataclass
from enum import Enum, auto

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from jobcast.store.tokens import Grant

# A portal's token names the signed-in user in this header.
USER_HEADER = "X-Jobcast-User"
# The grant of a visitor to a public route who has not signed in. No site has an empty name.
NO_GRANT = Grant("", "none")
HEALTH_PATHS = ("/livez", "/readyz", "/healthz")


class Audience(Enum):
    """Who gets as far as a route."""

    PUBLIC = auto()
    ANY_TOKEN = auto()
    ONE_USER = auto()  # A viewer who is one known user, or who sees all.
    ALL_USERS = auto()


# A route that is not here is refused to all but the viewers who see every user.
AUDIENCES = {
    path: audience
    for audience, paths in {
        Audience.PUBLIC: (*HEALTH_PATHS, "/sign-in", "/sign-out", "/static"),
        Audience.ANY_TOKEN: (
            *("/v1/predict", "/v1/plan", "/v1/when", "/v1/efficiency", "/v1/usage", "/openapi.json"),
            *("/", "/forecast", "/queue", "/io", "/usage", "/models", "/data", "/jobs", "/job", "/plan"),
            "/unknown",
        ),
        Audience.ONE_USER: ("/v1/forecast",),
        Audience.ALL_USERS: ("/v1/metrics", "/metrics"),
    }.items()
    for path in paths
}


def audience_of(path: str) -> Audience:
    plain = "/static" if path.startswith("/static/") else path.removesuffix("/") or "/"
    return AUDIENCES.get(plain, Audience.ALL_USERS)


class RefusedError(HTTPException):
    """The viewer may not see this. The message must not say whether it exists."""

    def __init__(self, message: str) -> None:
        super().__init__(403, message)


@dataclass(frozen=True)
class Viewer:
    """The default sees everything, as on loopback with no token. A viewer can be a cache's key.

    `site` is the one site that opens, or None for all. `user` is the one user whose jobs are shown, if the token is
    bound to one or a portal names one. With neither `user` nor `sees_all_users`, only numbers are shown.
    `is_signed_in` says that a browser's cookie is in use, so that signing out makes sense.
    """

    site: str | None = None
    user: str | None = None
    sees_all_users: bool = True
    is_signed_in: bool = False

    @property
    def label(self) -> str:
        """Who this is, in a few words for a page's header."""
        return self.user or ("All users" if self.sees_all_users else "Numbers only")

    def opens(self, site: str) -> bool:
        return self.site in (None, site)

    def may_see(self, user: str | None) -> bool:
        """Whether this user's name, and the names, accounts and paths of their jobs, may be shown."""
        return self.sees_all_users or (self.user is not None and user == self.user)

    def may_look_up(self, user: str | None) -> bool:
        """Whether the id, times and numbers of this user's job may be shown. If not, it is an unknown job."""
        return self.user is None or user == self.user

    def may_open(self, path: str) -> bool:
        audience = audience_of(path)
        if audience is Audience.ONE_USER:
            return self.sees_all_users or self.user is not None
        return self.sees_all_users or audience is not Audience.ALL_USERS

    def check_site(self, site: str) -> None:
        if not self.opens(site):
            raise RefusedError("This token is for another site.")

    def chosen_user(self, asked: str | None) -> str | None:
        """Whose jobs to list, when a request asks for this user or for none. None: every user's."""
        if self.sees_all_users:
            return asked or None
        if self.user is None:
            raise RefusedError(
                "This token shows numbers and no names. A user's jobs need that user's own token, "
                "which the site's operator can create."
            )
        if asked and asked != self.user:
            raise RefusedError(f"You may see only the jobs of {self.user}.")
        return self.user


def viewer_of(request: HTTPConnection) -> Viewer:
    """The guard leaves the grant in the request's scope. It is None where no token is needed."""
    grant: Grant | None = request.scope.get("grant")
    if grant is None:
        return Viewer()
    sees_all_users = grant.scope == "read" and grant.user is None
    return Viewer(grant.site, grant.user, sees_all_users, request.scope.get("is_signed_in", False))
