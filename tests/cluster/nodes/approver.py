"""An administrator of the admission cluster, who runs `postern node approve` and looks around."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.cluster.nodes import approval_site as site
from tests.harness.process import Argument, Daemon, assert_no_sanitizer_report
from tests.lab.admission_cluster import CANDIDATES, AdmissionCluster
from tests.lab.kubectl import Manifest

QUARANTINE = {"key": "postern/quarantine", "effect": "NoSchedule"}
NODES = "/api/v1/nodes"

_NETWORKING = "/apis/networking.k8s.io/v1"
_POLICIES = f"{_NETWORKING}/networkpolicies"
_TEMPORARY = ("/api/v1/pods", "/api/v1/services", _POLICIES, "/apis/coordination.k8s.io/v1/leases")
# Secrets hold Postern's records. Nodes are left out: their status changes by itself.
_LASTING = (_POLICIES, "/api/v1/secrets", "/api/v1/services", "/api/v1/configmaps")
_LONGEST_RUN = 300


@dataclass(frozen=True)
class Outcome:
    status: int
    report: Manifest  # Empty if it gave none.
    progress: str

    def having(self, status: str) -> dict[str, str]:
        """The detail of each check with that status, by name."""
        checks = self.report["checks"]
        return {check["name"]: check["detail"] for check in checks if check["status"] == status}

    def __str__(self) -> str:
        return "\n".join([self.progress, *map(str, self.report.get("checks", []))])


class Run(Daemon):
    """One `postern node approve`. Its log is its standard error."""

    def __init__(self, command: list[str], folder: Path) -> None:
        self._report = folder / "report.json"
        redirect = ("sh", "-c", 'exec "$@" >"$0"', self._report)
        # Also when the tests run under nohup.
        hears_hang_up = ("env", "--default-signal=HUP")
        super().__init__([*hears_hang_up, *redirect, *command], folder / "approve.log")

    def wait_for_check(self, name: str) -> None:
        """Waits until that check has begun."""
        self.wait_for_log(rf"^\.\.\. {name}$")

    def finish(self) -> Outcome:
        status = self.wait_for_exit(_LONGEST_RUN)
        assert_no_sanitizer_report(self.name, self.log())
        return Outcome(status, json.loads(self._report.read_text() or "{}"), self.log())


class Approver:
    def __init__(self, cluster: AdmissionCluster) -> None:
        self._cluster = cluster
        self._api = cluster.https(cluster.admin_certificate)
        self._run_numbers = itertools.count(1)

    @contextmanager
    def approving(self, node: str, profile: Manifest | None, *options: Argument) -> Iterator[Run]:
        folder = self._cluster.directory / f"run-{next(self._run_numbers):02}"
        folder.mkdir()
        if profile is not None:
            (folder / "profile.yaml").write_text(json.dumps(profile))
            options += ("--profile", folder / "profile.yaml")
        command = self._cluster.on_controller("node", "approve", node, "-o", "json", *options)
        with Run(command, folder) as run:
            yield run

    def approve(self, node: str, profile: Manifest | None, *options: Argument) -> Outcome:
        with self.approving(node, profile, *options) as run:
            return run.finish()

    def start_afresh(self) -> None:
        """Puts the candidates back in quarantine, and the policies as they were written."""
        for name in CANDIDATES:
            self.call("POST", f"/postern/v1/nodes/{name}/quarantine")
            labels = dict.fromkeys(self.protected_labels(name))
            marks: Manifest = {"metadata": {"labels": labels}, "spec": {"taints": [QUARANTINE]}}
            self.call("PATCH", f"{NODES}/{name}", marks)
        self.delete_policies()
        for policy in site.policies(self._cluster):
            self.call("POST", _policies_in(policy["metadata"]["namespace"]), policy)
        self._cluster.enforcer.catch_up()

    def delete_policies(self) -> None:
        for namespace in "default", site.NAMESPACE:
            self.call("DELETE", _policies_in(namespace))
        self._cluster.enforcer.catch_up()

    def allow(self, policy: str, cidr: str) -> None:
        """Adds an entry of the administrator's own to an ingress policy."""
        addition: Manifest = {"op": "add", "path": "/spec/ingress/0/from/-"}
        self.call("PATCH", _path_of(policy), [{**addition, "value": {"ipBlock": {"cidr": cidr}}}])

    def call(self, method: str, path: str, body: object = None) -> Any:
        patch = "json-patch" if isinstance(body, list) else "merge-patch"
        kind = f"application/{patch}+json" if method == "PATCH" else "application/json"
        content = json.dumps(body).encode() if body else None
        answer = self._api.request(method, path, {"Content-Type": kind}, content)
        assert answer.status < 300, answer
        return answer.json()

    def node(self, name: str) -> Any:
        return self.call("GET", f"{NODES}/{name}")

    def record(self, name: str) -> Any:
        return self.call("GET", f"/postern/v1/nodes/{name}")

    def taints(self, name: str) -> list[str]:
        return [taint["key"] for taint in self.node(name)["spec"].get("taints", [])]

    def protected_labels(self, name: str) -> dict[str, str]:
        labels = self.node(name)["metadata"].get("labels", {})
        return {key: value for key, value in labels.items() if "node-restriction." in key}

    def ranges(self, policy: str) -> list[str]:
        """What an egress policy excepts, or an ingress policy allows. Sorted, with any repeats."""
        spec = self.call("GET", _path_of(policy))["spec"]
        if "egress" in spec:
            blocks = [peer["ipBlock"] for peer in spec["egress"][0]["to"]]
            return sorted(cidr for block in blocks for cidr in block.get("except", []))
        return sorted(peer["ipBlock"]["cidr"] for peer in spec["ingress"][0]["from"])

    def pull_sources(self, name: str) -> list[str]:
        """A node's address, and the first two of its pod range."""
        pods = self.node(name)["spec"]["podCIDR"].removesuffix(".0/24")
        return [f"{self._cluster.nodes[name].host.address}/32", f"{pods}.0/32", f"{pods}.1/32"]

    def temporary_objects(self) -> dict[str, list[Manifest]]:
        """By kind, for the kinds that have any."""
        lists = [self.call("GET", f"{at}?labelSelector=postern/admission-run") for at in _TEMPORARY]
        return {each["kind"].removesuffix("List"): each["items"] for each in lists if each["items"]}

    def versions(self) -> dict[tuple[str, str], str]:
        """Of every object that a run could change for good, but for Nodes."""
        return {
            (path, item["metadata"]["name"]): item["metadata"]["resourceVersion"]
            for path in _LASTING
            for item in self.call("GET", path)["items"]
        }

    def now(self) -> str:
        return str(self.call("GET", NODES)["metadata"]["resourceVersion"])

    def nodes_since(self, moment: str) -> list[Manifest]:
        """Every version of every Node after that `now`, in order."""
        path = f"{NODES}?watch&resourceVersion={moment}&timeoutSeconds=1"
        events = list(map(json.loads, self._api.request("GET", path).text.splitlines()))
        assert all(event["type"] != "ERROR" for event in events), events
        return [event["object"] for event in events if event["type"] != "DELETED"]


def _policies_in(namespace: str) -> str:
    return f"{_NETWORKING}/namespaces/{namespace}/networkpolicies"


def _path_of(policy: str) -> str:
    namespace, name = policy.split("/")
    return f"{_policies_in(namespace)}/{name}"
