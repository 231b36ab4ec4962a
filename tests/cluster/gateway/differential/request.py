"""A request as the differential test writes it down."""

import json
from dataclasses import dataclass, replace
from typing import Any

# Stands for a word that differs with each way of sending, so that real writes do not collide.
TWIN = "twin-0-0"
# Stands for the resource version at which the fixtures were complete.
SETTLED = "SETTLED"

JSON = "application/json"
YAML = "application/yaml"
PROTOBUF = "application/vnd.kubernetes.protobuf"

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: tuple[str, ...] = ()  # Each as "Name: value".
    body: bytes | None = None
    caller: str = "alice"  # A key of `Fixtures.callers`.

    def by(self, caller: str) -> "Request":
        return replace(self, caller=caller)

    def having(self, *headers: str) -> "Request":
        return replace(self, headers=self.headers + headers)

    def __str__(self) -> str:
        return f"{self.method} {self.target} by {self.caller} {list(self.headers)}"[:400]


def get(target: str, *headers: str) -> Request:
    return Request("GET", target, headers)


def write(method: str, target: str, body: Any, content_type: str = JSON) -> Request:
    """Sends `body` as JSON, unless it is bytes."""
    encoded = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Request(method, target, (f"Content-Type: {content_type}",), encoded)


def whoami(*headers: str) -> Request:
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    return write("POST", REVIEWS, review).having(*headers)
