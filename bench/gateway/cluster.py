"""The API server that all peers share, with the users and objects that the measures need."""

from dataclasses import dataclass
from functools import cached_property

from bench.gateway.figures import LIST_MEGABYTES
from tests.harness.wait import wait_until
from tests.lab.api_lab import ApiLab
from tests.lab.kubectl import Manifest
from tests.lab.rbac import rule

STREAMS_PER_CONNECTION = 1000

_SMALL = "/api/v1/namespaces/default/configmaps"
_LARGE = "/api/v1/namespaces/kube-public/configmaps"
_FROM_CACHE = "resourceVersion=0"
_SMALL_PADDING = 1150  # With its metadata, the object is 1.5 KB of JSON.

# Another object than the one that is read, whose size must not change.
WATCH_PATH = f"{_SMALL}?watch=1&fieldSelector=metadata.name%3Dwatched&{_FROM_CACHE}"


@dataclass(frozen=True)
class Resource:
    path: str
    size: int  # A peer's answer must be at least as long.


class Cluster:
    """Its users are ordinary: they may read ConfigMaps and Services, and nothing else."""

    def __init__(self, lab: ApiLab) -> None:
        self.lab = lab
        streams = f"--http2-max-streams-per-connection={STREAMS_PER_CONNECTION}"
        (self.apiserver,) = lab.start_apiservers(streams)
        self.user = lab.certificate("alice")
        self.flooder = lab.certificate("mallory")
        self.prober = lab.certificate("bob")
        self.token = lab.service_account_token("reader")
        reading = rule("get list watch", "configmaps services")
        lab.grant("system:authenticated", reading, kind="Group")

        for name in "read", "watched":
            lab.api("POST", _SMALL, _config_map(name, "x" * _SMALL_PADDING))
        path = f"{_SMALL}/read?{_FROM_CACHE}"
        self.small_object = Resource(path, wait_until("the grant", lambda: self._size_of(path)))
        self._changes = 0

    @cached_property
    def large_list(self) -> Resource:
        """Made on first use, since it takes seconds."""
        for index in range(LIST_MEGABYTES):
            self.lab.api("POST", _LARGE, _config_map(f"large-{index}", "x" * 10**6))
        return Resource(_LARGE, LIST_MEGABYTES * 10**6)

    def change_watched_object(self) -> None:
        self._changes += 1
        changed = _config_map("watched", str(self._changes).ljust(_SMALL_PADDING, "x"))
        self.lab.api("PUT", f"{_SMALL}/watched", changed)

    def _size_of(self, path: str) -> int:
        answer = self.lab.https(self.apiserver, self.user).request("GET", path)
        assert answer.status == 200, answer
        return len(answer.text)


def _config_map(name: str, content: str) -> Manifest:
    return {"metadata": {"name": name}, "data": {"content": content}}
