"""What the syncer's tests share: a namespace for each test, and waits on either side."""

import itertools
import unittest
from collections.abc import Callable
from typing import Any, ClassVar

from tests.harness.wait import wait_until
from tests.lab.kubectl import Manifest
from tests.lab.tenant_lab import Tenant, pod

_numbers = itertools.count(1)


def host_path(plural: str, copy: Manifest) -> str:
    return "/api/v1/namespaces/{namespace}/{0}/{name}".format(plural, **copy["metadata"])


def named(name: str, **fields: Any) -> Manifest:
    return {"metadata": {"name": name}, **fields}


def service(name: str, **spec: Any) -> Manifest:
    return named(name, spec={"ports": [{"port": 80}], **spec})


def pod_mounting(name: str, secret: str) -> Manifest:
    return pod(name, volumes=[{"name": "it", "secret": {"secretName": secret, "optional": True}}])


class SyncerTest(unittest.TestCase):
    """Its writes go straight to the tenant's API server, so that only the syncer acts on them."""

    tenant: ClassVar[Tenant]

    def setUp(self) -> None:
        self.lab, self.host, self.api = self.tenant.lab, self.tenant.lab.host, self.tenant.direct
        self.namespace = f"test{next(_numbers)}"
        self.api.create_namespace(self.namespace)

    def path(self, plural: str, name: str = "") -> str:
        return f"/api/v1/namespaces/{self.namespace}/{plural}/{name}".rstrip("/")

    def create(self, plural: str, manifest: Manifest) -> Any:
        return self.api.create(self.path(plural), manifest)

    def find_copy(self, plural: str, name: str) -> Any:
        return self.tenant.host_copy(plural, self.namespace, name)

    def copy(self, plural: str, name: str, holds: Callable[[Any], object] = bool) -> Any:
        """Waits for the copy, and until that holds of it."""
        return _such(f"the copy of {plural}/{name}", lambda: self.find_copy(plural, name), holds)

    def own(self, plural: str, name: str, holds: Callable[[Any], object]) -> Any:
        return _such(f"{plural}/{name}", lambda: self.api.get(self.path(plural, name)), holds)

    def wait_for_no_copy(self, plural: str, name: str) -> None:
        wait_until(f"the copy of {name} to go", lambda: not self.find_copy(plural, name))

    def wait_until_gone(self, plural: str, name: str) -> None:
        wait_until(f"{name} to go", lambda: not self.api.find(self.path(plural, name)))

    def run_pod(self, manifest: Manifest, node: str = "node1") -> Any:
        """Gives its copy, once the tenant sees it running."""
        name = self.create("pods", manifest)["metadata"]["name"]
        copy = self.lab.run_pod(self.copy("pods", name), node)
        self.own("pods", name, lambda it: it["status"]["phase"] == "Running")
        return copy

    def event(self, name: str, reason: str, words: str = "") -> Any:
        def find() -> Any:
            events = self.api.items(self.path("events"))
            seen = [(it["involvedObject"]["name"], it["reason"], it["message"]) for it in events]
            for event, (about, why, message) in zip(events, seen):
                if (about, why) == (name, reason) and words in message:
                    return event
            raise AssertionError(seen)

        return wait_until(f"the Event {reason} about {name}", find)

    def run_with(self, *options: Any) -> None:
        """Starts `tenant run` again with these options, for this test."""
        self.addCleanup(self.tenant.run)
        self.tenant.run(*options)


def _such(what: str, find: Callable[[], Any], holds: Callable[[Any], object]) -> Any:
    def check() -> Any:
        found = find()
        assert found and holds(found), found
        return found

    return wait_until(what, check)
