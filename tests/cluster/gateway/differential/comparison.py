"""What of two replies, or of two audit events, must be the same."""

import json
import re
from typing import Any

from tests.cluster.gateway.differential.request import JSON, TWIN, Request
from tests.cluster.gateway.differential.route import Reply, Route
from tests.lab import tools

# Framing; the clock, which /openapi/v3 gives as Last-Modified; "nosniff", which Postern puts on
# all its refusals; and the API server's own fairness, which never sees those.
_OWN_HEADERS = re.compile(
    "audit-id|connection|content-length|transfer-encoding|date|last-modified"
    "|x-content-type-options|x-kubernetes-pf-.*"
)

# Each pattern's first group is kept, and the rest of its match is dropped.
_LIST_VERSION = rb'(?s)\A(\{\s*"kind": ?"(?:\w+List|Table)",.*?"resourceVersion": ?)"\d+"'
_AGE_IN_TABLE = rb'("cells":\[[^]]*?)"(?:\d+[ms])+"'
_STAMPS = rb'("(?:resourceVersion|creationTimestamp|time)": ?)"[^"]+"'
_NEW_UID = rb'("(?:metadata|details)": ?\{[^{}]*?"uid": ?)"[^"]+"'


def _comparable(user: dict[str, Any]) -> dict[str, Any]:
    """Less what an older API server takes neither from a certificate nor from a proxy."""
    user = dict(user)
    if not tools.kubernetes_since(33):
        user.pop("uid", None)
    extra = user.pop("extra", {})
    if not tools.kubernetes_since(32):
        extra = {key: values for key, values in extra.items() if "X509SHA256=" not in values[0]}
    return {**user, "extra": extra}


def essence(request: Request, reply: Reply) -> dict[str, Any]:
    """The reply, less what differs when one server is asked twice."""
    body = reply.body
    is_status = reply.headers.get("content-type") == [JSON] and b'"kind":"Status"' in body[:20]
    masks = [_LIST_VERSION, _AGE_IN_TABLE]
    if request.method != "GET" or TWIN in request.target:
        masks += [_STAMPS, _NEW_UID]
    for mask in masks:
        body = re.sub(mask, rb"\1null", body)
    content: Any = body
    if is_status:
        # Postern's own refusals need not order or escape JSON as Go does.
        content = json.loads(body)
    elif body.startswith(b'{"kind":"SelfSubjectReview"'):
        content = json.loads(body)
        content["status"]["userInfo"] = _comparable(content["status"]["userInfo"])
    return {
        "status": reply.status,
        **{k: v for k, v in reply.headers.items() if not _OWN_HEADERS.fullmatch(k)},
        "body": content,
    }


def request_info(events: list[Any], route: Route) -> dict[str, Any]:
    """How a server read a request, from all the audit events that it wrote for it."""
    # The API server later adds a name from the body, and only then knows who is impersonated.
    first, last = events[0], events[-1]
    info = {key: first.get(key) for key in ("verb", "requestURI", "objectRef")}
    info["user"] = _comparable(first["user"])
    info["impersonatedUser"] = last.get("impersonatedUser")
    return dict(json.loads(json.dumps(info).replace(route.twin, TWIN)))


def disagreements(expected: dict[str, Any], got: dict[str, Any]) -> list[str]:
    return [
        f"{key}: expected {expected.get(key)!r:.1000}, got {got.get(key)!r:.1000}"
        for key in expected | got
        if expected.get(key) != got.get(key)
    ]
