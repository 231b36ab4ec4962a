"""Where Postern departs from the API server on purpose: the table in docs/reference/gateway.md."""

from collections.abc import Sequence
from dataclasses import dataclass

from tests.cluster.gateway.differential.corpus import (
    APPLE, BODY_LIMIT, DRY_RUN, MAPS, WEBSOCKET, by_websocket,
)
from tests.cluster.gateway.differential.fixtures import SHOP, bearer, subprotocol
from tests.cluster.gateway.differential.request import PROTOBUF, YAML, Request, get, whoami, write
from tests.cluster.gateway.differential.route import Reply


@dataclass(frozen=True)
class Difference:
    row: str  # Its first cell in the table.
    requests: Sequence[Request]
    # Regular expressions for the start of a reply's `summary`.
    direct: str
    postern: str
    versions: Sequence[str] = ("1.1", "2")


def summary(reply: Reply) -> str:
    content_type, warnings = (reply.headers.get(name, []) for name in ("content-type", "warning"))
    body = reply.body.decode(errors="replace")
    return " ".join([str(reply.status), *content_type, body, *warnings])


def _status(code: int, message: str = "") -> str:
    return f'{code} application/json (?=.*"kind":"Status").*"message":"[^"]*{message}'


_BAD_CREDENTIAL = "A bad client certificate, or a malformed subprotocol token"
_TWO_SPACES = "Two spaces before a bearer token"
_NEEDLESS_UPGRADE = "An upgrade of a request that has none"
_OWN_ROUTES = "`/ping`, `/cacerts`, `/postern/*`, `/v1-k3s/*`"

DIFFERENCES = [
    Difference(
        "A path with an empty, `.` or `..` segment, `%2F`, a control character or `#`, "
        "before any `/proxy/` tail",
        [
            get(path)
            for path in (
                f"/{APPLE}", f"{MAPS}//apple", f"{APPLE}//", f"{MAPS}/./apple", f"{MAPS}/%2e",
                f"{APPLE}/../../secrets/safe", f"{APPLE}/%2E%2E/lime", f"{MAPS}%2Fapple",
                f"{MAPS}%2fapple", f"{APPLE}%00", f"{APPLE}%0A", f"{APPLE}#part",
                f"{SHOP}/pods//web/proxy/a", f"{SHOP}/pods/web%2Fproxy/a", "/healthz/../metrics",
            )
        ],
        direct="200|30[17]|40[034]",
        postern=_status(400, "path"),
    ),
    *(
        Difference(
            _BAD_CREDENTIAL,
            [whoami().by(caller)],
            direct=_status(401, 'Unauthorized"'),
            postern=_status(401, cause),
        )
        for caller, cause in (
            ("expired", "expired"),
            ("foreign", "certificate"),
            ("front proxy", "certificate"),
            ("unlisted proxy", "certificate"),
        )
    ),
    Difference(
        _BAD_CREDENTIAL,
        [
            by_websocket(subprotocol("token-of-tom")),
            by_websocket(subprotocol("token-of-tom"), subprotocol("token-of-root"), "events"),
            by_websocket(subprotocol("") + "!", "events"),
        ],
        direct=_status(401, 'Unauthorized"'),
        postern=_status(401, "subprotocol"),
        versions=["1.1"],
    ),
    Difference(
        "`/api/v1/watch` or `/api/v1/proxy`, with nothing after it",
        [get("/api/v1/watch"), get("/api/v1/proxy")],
        direct="500 text/plain",
        postern=_status(400, "names nothing"),
    ),
    Difference(
        _TWO_SPACES,
        [get("/version", bearer(" token-of-tom")).by("anonymous")],
        direct="200 .*extra space before the bearer token",
        postern="200 .*more than one space before its bearer token",
    ),
    Difference(
        _TWO_SPACES,
        [whoami(bearer(" token-of-tom"))],
        direct='201 .*"alice".*extra space before the bearer token',
        postern='201 .*"alice"(?!.*bearer token)',
    ),
    Difference(
        _NEEDLESS_UPGRADE,
        [get(APPLE, *WEBSOCKET)],
        direct="200",
        postern=_status(502, "upgrade"),
        versions=["1.1"],
    ),
    Difference(
        _NEEDLESS_UPGRADE,
        [whoami(*WEBSOCKET)],
        direct="201",
        postern="400 text/plain .*cannot have a body",
        versions=["1.1"],
    ),
    Difference(
        "Basic authentication",
        [get("/version", "Authorization: Basic YTpi").by("anonymous")],
        direct="200",
        postern=_status(401),
    ),
    Difference(
        "A malformed `?timeout=`",
        [get(f"{APPLE}?timeout={value}") for value in ("soon", "5", "1d")],
        direct=_status(400, "time: "),
        postern=_status(400, "timeout"),
    ),
    Difference(
        "`Impersonate-Group`, `-Uid` or `-Extra-` with no user",
        [whoami(f"Impersonate-{name}: one") for name in ("Group", "Uid", "Extra-Scopes")],
        direct="400|500",
        postern=_status(400),
    ),
    Difference(
        "A body past the limit, with its length declared",
        [write("POST", DRY_RUN, b" " * (BODY_LIMIT + 1)).by("stranger")],
        direct=_status(403),
        postern=_status(413),
    ),
    Difference(
        "Any refusal by Postern itself",
        [get(APPLE, f"Accept: {accept}").by("bad token") for accept in (YAML, PROTOBUF)],
        direct=f"401 ({YAML}|{PROTOBUF})",
        postern=_status(401),
    ),
    Difference(
        _OWN_ROUTES,
        [get(path) for path in ("/ping", "/cacerts", "/postern/livez")],
        direct=_status(403),
        postern="200 .*(pong|CERTIFICATE|ok)",
    ),
    Difference(
        _OWN_ROUTES,
        [get(path).by("admin") for path in ("/postern/nothing", "/v1-k3s/client-ca.crt")],
        direct="404",
        postern=f"{_status(404)}|{_status(403)}",
    ),
]
