"""A NetworkPolicy enforcer for the lab, whose bridge plugin has none."""

import itertools
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http.client import HTTPException

from tests.harness.https import Client
from tests.harness.netns import Namespace
from tests.lab.kubectl import Manifest
from tests.lab.policy_rules import View, ruleset

_PODS = "/api/v1/pods"
_NAMESPACES = "/api/v1/namespaces"
_POLICIES = "/apis/networking.k8s.io/v1/networkpolicies"
_WATCHED = (_PODS, _NAMESPACES, _POLICIES)
_API_IS_AWAY = (OSError, HTTPException)
_PAUSE = 0.1


class PolicyEnforcer:
    """Like a real one, it learns a pod's address from the API, after the pod has started."""

    def __init__(self, api: Client, nodes: Mapping[str, Namespace]) -> None:
        self._api = api
        self._nodes = nodes
        self._enabled = True
        self._delay = 0.0
        self._known_from: dict[str, float] = {}  # By a pod's UID.
        self._loaded: dict[str, str] = {}
        self._listed: dict[str, list[Manifest]] = {}
        self._stale: set[str] = set()
        self._lock = threading.Lock()
        self._changed = threading.Event()
        self._closed = threading.Event()
        for network in nodes.values():
            # Or most rejections would look like drops.
            network.run("tee", "/proc/sys/net/ipv4/icmp_ratelimit", stdin="0")
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self._follower.start()
        for path in _WATCHED:
            threading.Thread(target=self._watch, args=[path], daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._changed.set()
        self._follower.join()

    def catch_up(self) -> None:
        """Returns once every node enforces what the API says now."""
        assert self._follower.is_alive(), "the enforcer has failed: see its traceback above"
        self._enforce(fresh=True)

    @contextmanager
    def switched_off(self) -> Iterator[None]:
        self._enabled = False
        try:
            self.catch_up()
            yield
        finally:
            self._enabled = True
            self.catch_up()

    @contextmanager
    def delayed(self, seconds: float) -> Iterator[None]:
        """It hears of each new pod that much later."""
        self._delay = seconds
        try:
            yield
        finally:
            self._delay = 0

    def _enforce(self, *, fresh: bool) -> None:
        with self._lock:
            if fresh:
                self._stale.update(_WATCHED)
            view = self._view() if self._enabled else View()
            for name, network in self._nodes.items():
                if (rules := ruleset(view, name)) != self._loaded.get(name):
                    network.run("nft", "-f", "-", stdin=rules)
                    self._loaded[name] = rules

    def _view(self) -> View:
        pods = [pod for pod in self._list(_PODS) if self._knows(pod)]
        return View(pods, self._list(_NAMESPACES), self._list(_POLICIES))

    def _knows(self, pod: Manifest) -> bool:
        status = pod["status"]
        if "podIP" not in status or status["phase"] in ("Succeeded", "Failed"):
            return False
        now = time.monotonic()
        if now < self._known_from.setdefault(pod["metadata"]["uid"], now + self._delay):
            self._changed.set()  # To look again.
            return False
        return True

    def _list(self, path: str) -> list[Manifest]:
        """It asks again only if that collection has changed."""
        if path in self._stale:
            self._stale.remove(path)
            self._listed.pop(path, None)
        if path not in self._listed:
            answer = self._api.request("GET", path)
            if answer.status != 200:
                raise HTTPException(answer)
            self._listed[path] = answer.json()["items"]
        return self._listed[path]

    def _follow(self) -> None:
        while self._changed.wait() and not self._closed.is_set():
            self._changed.clear()
            try:
                self._enforce(fresh=False)
            except _API_IS_AWAY:
                self._changed.set()
            self._closed.wait(_PAUSE)

    def _watch(self, path: str) -> None:
        while not self._closed.wait(_PAUSE):
            with suppress(*_API_IS_AWAY), self._api.stream("GET", f"{path}?watch") as events:
                for _ in itertools.chain(["the start"], events):
                    self._stale.add(path)
                    self._changed.set()
