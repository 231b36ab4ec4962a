"""An agent's memory with a large node's cache. This plays the node's programs."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing

from bench.traffic.services import Services
from bench.usage import resident_bytes
from tests.harness.https import Client
from tests.harness.ports import free_port
from tests.harness.session import Session
from tests.harness.wait import wait_until
from tests.lab.rbac import RBAC_GROUP, binding
from tests.lab.server_group import ServerGroup
from tests.lab.steady_kubelet import pod_object

PODS, SERVICES = 110, 2000
_HERE = "/api/v1/namespaces/default"
_ALL = "/api/v1/services", "/apis/discovery.k8s.io/v1/endpointslices"
_PROTOBUF = {"Accept": "application/vnd.kubernetes.protobuf"}
_SECONDS_TO_SETTLE = 15


def agents_mebibytes(flags: Sequence[str]) -> float:
    with ServerGroup("bench-cache", *flags) as group, ExitStack() as watches:
        (server,) = group.start(1)
        port = free_port()
        agent = group.join("shop", server, "--api-cache", "disk", "--api-cache-port", port)
        Services(group.direct()).make(SERVICES)
        dns = _add_pods(group)

        def caller(name: str) -> Client:
            pair = group.path(name, ".pem") if name else None
            if pair:
                files = (agent.credentials_dir / f"{name}.{end}" for end in ("crt", "key"))
                pair.write_text("".join(file.read_text() for file in files))
            return Client(("127.0.0.1", port), agent.credentials_dir / "api-cache-ca.crt", pair)

        def ask(client: Client, path: str, token: str = "", body: object = None) -> bool:
            headers = _PROTOBUF | ({"Authorization": f"Bearer {token}"} if token else {})
            with client.stream("POST" if body else "GET", path, headers, body) as response:
                assert response.status < 300, (path, response.read())
                return bool(response.read())

        kubelet = caller("client-kubelet")
        ask(kubelet, _ALL[0])
        ask(kubelet, "/api/v1/pods?fieldSelector=spec.nodeName%3Dshop")
        for path in _ALL:
            ask(caller("client-kube-proxy"), path)
            wait_until("DNS's rights", lambda: ask(caller(""), path, dns))
        for number in range(PODS):
            name = f"app-{number}"
            ask(kubelet, f"{_HERE}/secrets?fieldSelector=metadata.name%3D{name}")
            uid = group.api("GET", f"{_HERE}/pods/{name}")["metadata"]["uid"]
            bound = {"kind": "Pod", "apiVersion": "v1", "name": name, "uid": uid}
            request = {"spec": {"boundObjectRef": bound}}
            ask(kubelet, f"{_HERE}/serviceaccounts/default/token", body=request)
            if number < 50:  # Each has a connection here, where a kubelet's share one.
                path = f"{_HERE}/secrets?watch=1&fieldSelector=metadata.name%3D{name}"
                watches.enter_context(kubelet.stream("GET", path, _PROTOBUF))
        time.sleep(_SECONDS_TO_SETTLE)
        resident = resident_bytes([agent.pid])
    return resident / 2**20


def _add_pods(group: ServerGroup) -> str:
    """Each mounts a Secret of its own. Gives a token that may list what DNS does."""
    group.api("POST", "/api/v1/nodes", {"metadata": {"name": "shop"}})
    group.api("POST", f"{_HERE}/serviceaccounts", {"metadata": {"name": "default"}})
    with closing(Session(group.direct())) as session:
        for number in range(PODS):
            name = f"app-{number}"
            secret = {"metadata": {"name": name}, "stringData": {"key": name * 300}}
            session.call("POST", f"{_HERE}/secrets", secret)
            pod = pod_object(name, "shop")
            pod["spec"]["volumes"] = [{"name": "own", "secret": {"secretName": name}}]
            session.call("POST", f"{_HERE}/pods", pod)
    rights = binding("dns", "User", "system:serviceaccount:default:default")
    rights["roleRef"]["name"] = "system:node-proxier"
    group.api("POST", f"/apis/{RBAC_GROUP}/v1/clusterrolebindings", rights)
    token = group.api("POST", f"{_HERE}/serviceaccounts/default/token", {"spec": {}})
    return str(token["status"]["token"])
