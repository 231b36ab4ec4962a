"""Requests that Postern must answer as the API server does, by topic."""

from typing import Any
from urllib.parse import quote

from tests.cluster.gateway.differential.fixtures import BULK, SCRATCH, SHOP, bearer, subprotocol
from tests.cluster.gateway.differential.request import (
    JSON, PROTOBUF, SETTLED, TWIN, YAML, Request, get, whoami, write,
)

MAPS = f"{SHOP}/configmaps"
APPLE = f"{MAPS}/apple"
DRY_RUN = f"{SCRATCH}/configmaps?dryRun=All"
BODY_LIMIT = 3 * 1024 * 1024

_EXACT = f"resourceVersion={SETTLED}&resourceVersionMatch=Exact"
_TWIN_MAP = f"{SCRATCH}/configmaps/{TWIN}"
_MERGE = "application/merge-patch+json"
_TABLE = f"{JSON};as=Table;v=v1;g=meta.k8s.io"
_METADATA = f"{JSON};as=PartialObjectMetadata;v=v1;g=meta.k8s.io"
_DISCOVERY = f"{JSON};as=APIGroupDiscoveryList;v=v2;g=apidiscovery.k8s.io"
WEBSOCKET = ("Connection: Upgrade", "Upgrade: websocket")
_BOB = "Impersonate-User: bob"
_CLERK = "Impersonate-User: system:serviceaccount:shop:clerk"
_REMOTE = ("X-Remote-User: rita", "X-Remote-Group: staff")
_FORGED = (
    "X-Remote-User: root",
    "x-remote-group: system:masters",
    "X-Remote-Uid: 0",
    "X-REMOTE-EXTRA-scopes: all",
)


def _config_map(name: str, **fields: Any) -> dict[str, Any]:
    metadata = {"name": name, "labels": {"owner": name}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, **fields}


def _protobuf_config_map(name: str) -> bytes:
    def field(number: int, value: bytes) -> bytes:
        return bytes([number << 3 | 2, len(value)]) + value

    kind = field(1, b"v1") + field(2, b"ConfigMap")
    return b"k8s\0" + field(1, kind) + field(2, field(1, field(1, name.encode())))


def _access_review(**attributes: str) -> Request:
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    return write("POST", path, {"spec": {"resourceAttributes": attributes}})


def by_websocket(*protocols: str) -> Request:
    """It is refused, in words that name the caller."""
    offer = f"Sec-WebSocket-Protocol: {', '.join(protocols)}"
    return get(f"{SHOP}/secrets?watch=1", *WEBSOCKET, offer).by("anonymous")


DISCOVERY = [
    get(path).by(caller)
    for caller in ("alice", "anonymous")
    for path in (
        "/", "/api", "/api/", "/api/v1", "/api/v1/", "/api/v2", "/apis", "/apis/apps",
        "/apis/apps/v1", "/apis/apps/v9", "/apis/nothing.example/v1", "/version", "/version/",
        "/healthz", "/healthz/ping", "/livez?verbose", "/readyz?exclude=etcd", "/openapi/v3",
        "/openapi/v3/apis/coordination.k8s.io/v1", "/metrics", "/debug/pprof/", "/nothing",
        "/.well-known/openid-configuration",
    )
] + [
    get(path).by("admin")
    for path in ("/", "/nothing", "/debug/pprof", "/openid/v1/jwks", "/pingpong", "/posterns")
]

PATHS = [
    get(path).by(caller)
    for caller in ("admin", "stranger")  # A refusal spells out how the path was read.
    for path in (
        SHOP, f"{SHOP}/", f"{SHOP}/status", f"{SHOP}/finalize", f"{SHOP}/nothing",
        MAPS, f"{MAPS}/", APPLE, f"{APPLE}/", f"{APPLE}/status", f"{APPLE}/a/b/c",
        f"{MAPS}/missing", f"{MAPS}/%61pple", f"{MAPS}/APPLE", f"{MAPS}/a%20b", f"{MAPS}/a+b",
        f"{MAPS}/%252F", f"{MAPS}/caf%C3%A9", f"{MAPS}/a%3Fb", f"{MAPS}/apple;v=1", f"{MAPS}/...",
        f"{MAPS}/%3Cb%3E%22%26", f"{MAPS}/watch", f"{MAPS}/proxy", f"{MAPS}/{'x' * 2000}",
        f"{SHOP}/%63onfigmaps/apple", f"{SHOP}/ConfigMaps", f"{SHOP}/pods/web/status",
        f"{SHOP}/pods/web/log", f"{SHOP}/pods/web/exec?command=ls", f"{SHOP}/secrets/safe",
        "/api/v1/namespaces", "/api/v1/namespaces/namespaces/namespaces", "/api/v1/pods",
        "/api/v1/configmaps/apple", "/api/v1/nodes/till", "/api/v1/nodes/gone:10250/proxy/metrics",
        "/api/v1/proxy/namespaces/shop/pods/web",
        "/apis/apps/v1/namespaces/shop/deployments", "/apis/apps/v1/deployments/a/scale",
        "/apis/rbac.authorization.k8s.io/v1/clusterroles/system:basic-user",
        "/apis/nothing.example/v1/namespaces/shop/things/a", "/API/v1/pods",
    )
]

PROXY_TAILS = ["a/b?c=d&e=%2F", "a%2Fb", "a//b", "a/../b", "./a/.", "%2E%2E/a", "a%20b%25", ""]
PROXIED = [get(f"{SHOP}/pods/web:80/proxy/{tail}") for tail in PROXY_TAILS] + [
    get(f"{SHOP}/pods/web/proxy"),
    get(f"{SHOP}/pods/web/proxy/a//b").by("stranger"),
    get(f"{SHOP}/services/missing/proxy/a%2Fb").by("admin"),
]

QUERIES = [
    get(f"{MAPS}?labelSelector={quote(selector)}")
    for selector in ("colour=red", "colour!=red", "colour in (green, blue)", "!colour", "a b", "=")
] + [
    get(f"{MAPS}?{query}").by(caller)
    for caller in ("alice", "service account")  # The latter may list only by the name "apple".
    for query in (
        *(
            f"fieldSelector={quote(selector)}"
            for selector in (
                "metadata.name=apple", "metadata.name==apple", "metadata.name!=apple",
                "metadata.name=lime", "metadata.name=", "metadata.name=..", "metadata.name=a/b",
                "metadata.name=a%b", r"metadata.name=a\,b", r"metadata.name=a\b", "metadata.name",
                "metadata.namespace=shop,metadata.name=apple", "metadata.name=apple,",
                "metadata.name=lime,metadata.name=apple", "metadata.name = apple", "colour=red",
            )
        ),
        "fieldSelector=metadata.name=apple&fieldSelector=metadata.name=lime",
        "fieldSelector=metadata.name=apple&labelSelector=a+b",
        "fieldSelector=metadata.name=apple&limit=many",
        "fieldSelector=metadata.name=apple&timeoutSeconds=soon",
        "fieldSelector=metadata.name=apple;limit=1",
        "field%53elector=metadata.name%3Dapple&x=%zz",
        "watch=false", "watch=0", "watch=FALSE&watch=true", "Watch=1",
    )
] + [
    get(f"{MAPS}?{query}")
    for query in (
        f"limit=1&{_EXACT}", "continue=nonsense", "resourceVersion=x", "resourceVersionMatch=Exact",
        "pretty=true", "timeout=30s", "timeout=1m30.5s", "timeout=0", "timeout=", "", "&&=&",
    )
] + [
    get(f"/api/v1/pods?fieldSelector=spec.nodeName={node}").by("node") for node in ("till", "other")
]

WATCHES = [
    get(f"{path}timeoutSeconds=1", *headers).by(caller)
    for caller, path, *headers in (
        ("alice", f"{MAPS}?watch=true&"),
        ("alice", f"{MAPS}?watch=&labelSelector=colour%3Dgreen&"),
        ("alice", f"{MAPS}?watch=no&resourceVersion={SETTLED}&"),
        ("alice", f"{MAPS}?watch=1&", f"Accept: {PROTOBUF}"),
        ("alice", f"{APPLE}?watch=1&"),
        ("alice", "/api/v1/watch/namespaces/shop/configmaps/apple?"),
        ("alice", f"{BULK}/configmaps?watch=1&resourceVersion=x&"),
        ("service account", f"{MAPS}?watch=1&fieldSelector=metadata.name%3Dapple&"),
        ("service account", f"{MAPS}?watch=1&"),
        ("stranger", "/api/v1/watch/pods?"),
    )
]

ENCODINGS = [
    get(path, f"Accept: {accept}")
    for path in (APPLE, f"{MAPS}?{_EXACT}", f"{MAPS}/missing")
    for accept in (JSON, YAML, PROTOBUF, _TABLE, _METADATA, f"text/html, {YAML};q=0.5", "text/html")
] + [
    get(f"{BULK}/configmaps?{_EXACT}", f"Accept: {accept}", f"Accept-Encoding: {coding}")
    for accept in (JSON, PROTOBUF)
    for coding in ("gzip", "br", "identity")
] + [
    get(APPLE, "Accept-Encoding: gzip"),
    get(f"{SHOP}/pods?includeObject=Object", f"Accept: {_TABLE}"),
    get("/apis", f"Accept: {_DISCOVERY}"),
    get("/openapi/v3/apis/coordination.k8s.io/v1", "Range: bytes=10-99"),
    get("/openapi/v3/apis/coordination.k8s.io/v1", "If-None-Match: *"),
    get(f"{SHOP}/endpoints").by("admin"),  # It comes with a warning.
    write("POST", DRY_RUN, b"metadata: {name: from-yaml}\n", YAML),
    write("POST", DRY_RUN, _protobuf_config_map("from-protobuf"), PROTOBUF),
]

WRITES = [
    write("POST", f"{SCRATCH}/configmaps", _config_map(TWIN)),
    write("POST", f"{SCRATCH}/configmaps", _config_map(TWIN)),
    write("PUT", _TWIN_MAP, _config_map(TWIN, data={"put": "é"})),
    write("PUT", _TWIN_MAP, {"metadata": {"name": TWIN, "resourceVersion": "1"}}),
    write("PUT", _TWIN_MAP, _config_map("another")),
    write("PATCH", _TWIN_MAP, {"data": {"merged": "1"}}, _MERGE),
    write("PATCH", _TWIN_MAP, {"data": {"put": None}}, "application/strategic-merge-patch+json"),
    write("PATCH", _TWIN_MAP, [{"op": "remove", "path": "/no"}], "application/json-patch+json"),
    *(
        write(
            "PATCH",
            f"{_TWIN_MAP}?fieldManager=applier&force={force}",
            _config_map(TWIN, data={"merged": "2"}),
            "application/apply-patch+yaml",
        )
        for force in ("false", "true")
    ),
    write("PATCH", _TWIN_MAP, {}),
    get(_TWIN_MAP),
    write("DELETE", _TWIN_MAP, {"preconditions": {"uid": ""}, "dryRun": ["Some"]}),
    Request("DELETE", _TWIN_MAP),
    Request("DELETE", _TWIN_MAP),
    write("POST", f"{SCRATCH}/configmaps", _config_map(TWIN)).having("Transfer-Encoding: chunked"),
    Request("DELETE", f"{SCRATCH}/configmaps?labelSelector=owner%3D{TWIN}"),
    get(_TWIN_MAP),
    write("POST", DRY_RUN, _config_map("large", data={"load": "x" * 900_000})),
    write("POST", DRY_RUN, _config_map("expected")).having("Expect: 100-continue"),
    write("POST", DRY_RUN, _config_map("Not A Name")),
    write("POST", DRY_RUN, _config_map("unknown", field=1, other=2)),
    write("POST", f"{DRY_RUN}&fieldValidation=Strict", _config_map("unknown", field=1)),
    write("POST", DRY_RUN, b"{"),
    write("POST", DRY_RUN, b""),
    write("POST", DRY_RUN, b"<map/>", "application/xml"),
    write("POST", DRY_RUN, b" " * BODY_LIMIT),
    write("POST", DRY_RUN, b" " * (BODY_LIMIT + 1)),
    write("POST", DRY_RUN, b" " * (BODY_LIMIT + 1)).having("Transfer-Encoding: chunked"),
    write("POST", "/api/v1/namespaces/missing/configmaps", _config_map("homeless")),
]

METHODS = [
    write(method, f"{path}?dryRun=All", {}, _MERGE if method == "PATCH" else JSON).by(caller)
    for caller in ("admin", "stranger")
    for method in ("POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND")
    for path in (f"{SCRATCH}/secrets", f"{SCRATCH}/secrets/missing", "/version")
] + [
    Request("HEAD", path, caller=caller)
    for caller in ("alice", "stranger", "bad token")
    for path in (APPLE, MAPS, "/healthz")
]

_GOOD_CALLERS = (
    "alice", "admin", "with uid", "stranger", "odd name", "static token", "root", "node",
    "service account", "pod",
)
CREDENTIALS = [
    request.by(caller)
    for caller in (*_GOOD_CALLERS, "anonymous", "bad token", "other audience")
    for request in (
        whoami(),
        whoami(*_FORGED),
        get(APPLE),
        get(f"{SHOP}/secrets/safe", *_FORGED),
        _access_review(verb="list", resource="pods"),
    )
] + [
    whoami(header).by(caller)
    for caller in ("anonymous", "alice")
    for header in (
        bearer("token-of-tom"), bearer("no-such-token"), bearer("token-of-tom and more"),
        "Authorization: bEaReR token-of-tom", "Authorization: Bearer",
        "Authorization: Negotiate abc", "Authorization: token-of-tom",
    )
] + [
    whoami(bearer("token-of-tom"), bearer("token-of-root")).by("anonymous"),
    whoami("Authorization: Basic YTpi"),
    whoami(bearer("token-of-tom "), "X-Pasted: with a space ").by("anonymous"),
    *(
        request.by(caller)
        for caller in ("spaces", "controls", "scripts")
        for request in (whoami(*_FORGED), get(f"{SHOP}/secrets/safe"), whoami(_BOB))
    ),
    *(
        whoami(bearer("token-of-tom"), *_FORGED).by(caller)
        for caller in ("expired", "foreign", "unlisted proxy")
    ),
]

FRONT_PROXY = [
    request.by("front proxy")
    for request in (
        whoami("X-Remote-User: rita"),
        whoami(*_REMOTE, "X-Remote-Group: a, b", "X-Remote-Uid: uid-of-rita"),
        whoami(*_REMOTE, "X-Remote-Extra-Scopes: two", "X-Remote-Extra-Scopes: one"),
        whoami(*_REMOTE, "X-Remote-Extra-Example.com%2FTeam: one"),
        whoami(*_REMOTE, "X-Remote-Extra-example.com%2f%54ier: one"),
        whoami(*_REMOTE, "X-Remote-User: second"),
        whoami(*_REMOTE, bearer("token-of-root")),
        whoami("X-Remote-Group: system:masters", bearer("token-of-tom")),
        whoami("X-Remote-User: rita", "X-Remote-Group: deputies", _BOB),
        get(APPLE, *_REMOTE),
        get(APPLE, "X-Remote-User: rita"),
    )
]

# Headers of connections, which HTTP/2 does not have.
HTTP1_ONLY = [
    by_websocket(subprotocol("token-of-tom"), "v5.channel.k8s.io"),
    by_websocket("v5.channel.k8s.io", subprotocol("token-of-the-node")),
    by_websocket(subprotocol("token-of-root"), "v5.channel.k8s.io").by("alice"),
    by_websocket(subprotocol("no-such-token"), "v5.channel.k8s.io"),
    whoami(f"Sec-WebSocket-Protocol: {subprotocol('token-of-tom')}, a").by("anonymous"),
    whoami("Connection: X-Remote-User, X-Remote-Group, Impersonate-User, Impersonate-Group"),
    get(f"{SHOP}/pods/web/exec?command=ls&stdout=1", *WEBSOCKET),
    get(f"{SHOP}/pods/web/exec?command=ls&stdout=1", *WEBSOCKET).by("stranger"),
]

IMPERSONATION = [
    request.having(*headers).by(caller)
    for caller in ("alice", "root")  # Alice may be only some people, and root anyone.
    for request in (whoami(), get(APPLE))
    for headers in (
        [_BOB],
        [_BOB, "Impersonate-Group: staff", "Impersonate-Group: auditors"],
        [_BOB, "Impersonate-Group: staff,auditors"],
        [_BOB, "Impersonate-Group: staff", "Impersonate-Group: system:masters"],
        [_BOB, "Impersonate-Group: system:unauthenticated"],
        [_BOB, "Impersonate-Uid: uid-of-bob"],
        [_BOB, "Impersonate-Uid: uid-of-root"],
        [_BOB, "Impersonate-Extra-Scopes: two", "Impersonate-Extra-Scopes: one"],
        [_BOB, "Impersonate-Extra-Scopes: three"],
        [_BOB, "Impersonate-Extra-Example.com%2FTeam: one"],
        [_BOB, "impersonate-extra-example.com%2f%54ier: two"],
        [_BOB, "Impersonate-User: root"],
        [_CLERK],
        [_CLERK, "Impersonate-Group: staff"],
        ["Impersonate-User: system:serviceaccount:shop:default"],
        ["Impersonate-User: system:serviceaccount:shop:Not_A_Name"],
        ["Impersonate-User: system:anonymous"],
        ["Impersonate-User: system:node:till", "Impersonate-Group: system:nodes"],
        ["Impersonate-User;"],  # This is how curl is told to send an empty value.
    )
] + [
    whoami(_BOB).by(caller) for caller in ("stranger", "pod", "anonymous", "bad token")
] + [
    whoami(_BOB, "Impersonate-Extra-Unlisted: one"),
    write("POST", DRY_RUN, _config_map("as-bob")).having(_BOB, "Impersonate-Group: staff"),
]

ALL = [
    *DISCOVERY, *PATHS, *PROXIED, *QUERIES, *WATCHES, *ENCODINGS, *WRITES, *METHODS, *CREDENTIALS,
    *FRONT_PROXY, *HTTP1_ONLY, *IMPERSONATION,
]
