"""Services that differ as real ones do: in name, namespace, labels, annotations and ports."""

import random
from contextlib import closing

from tests.harness.https import Client
from tests.harness.session import Session
from tests.lab.kubectl import Manifest

_TEAMS = "payments search catalog identity logistics billing insights storefront".split()
_WORDS = (
    "order cart price stock user session ledger invoice route parcel index ranking image video "
    "coupon review fraud audit export report notify mail token queue cache sync tax refund"
).split()
_ROLES = "api web worker db grpc gateway admin metrics".split()
_PORTS = ("http", 80), ("https", 443), ("grpc", 9090), ("metrics", 9102), ("sql", 5432)
_SLICES = "/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices"


class Services:
    """It writes their EndpointSlices itself, since they have no pods."""

    def __init__(self, client: Client) -> None:
        self._client, self._random = client, random.Random(0)
        self._made: list[tuple[str, str]] = []
        with closing(Session(client)) as session:
            for team in _TEAMS:
                session.call("POST", "/api/v1/namespaces", {"metadata": {"name": team}})

    def make(self, count: int) -> None:
        with closing(Session(self._client)) as session:
            for _ in range(count):
                team, service = self._random.choice(_TEAMS), self._service()
                session.call("POST", f"/api/v1/namespaces/{team}/services", service)
                name = f"{service['metadata']['name']}-{self._hex(5)}"
                session.call("POST", _SLICES.format(team), self._slice(team, name, service))
                self._made.append((team, name))

    def move_endpoints(self, share: float) -> None:
        with closing(Session(self._client)) as session:
            for team, name in self._random.sample(self._made, round(share * len(self._made))):
                patch = {"endpoints": self._endpoints(team, name)}
                session.call("PATCH", f"{_SLICES.format(team)}/{name}", patch)

    def _service(self) -> Manifest:
        pick = self._random
        app = "-".join([*pick.sample(_WORDS, 2), pick.choice(_ROLES), self._hex(3)])
        version = ".".join(str(pick.randrange(30)) for _ in range(3))
        labels = {"app.kubernetes.io/name": app, "app.kubernetes.io/version": version}
        notes = {}
        if pick.random() < 0.6:
            labels |= {"app.kubernetes.io/managed-by": "Helm", "helm.sh/chart": f"{app}-{version}"}
            notes["meta.helm.sh/release-name"] = app
        if pick.random() < 0.4:
            notes["example.com/commit"] = self._hex(40)
        ports = [
            {"name": name, "port": port, "targetPort": pick.randrange(3000, 9999)}
            for name, port in pick.sample(_PORTS, pick.randint(1, 3))
        ]
        metadata = {"name": app, "labels": labels, "annotations": notes}
        return {"metadata": metadata, "spec": {"ports": ports}}

    def _slice(self, team: str, name: str, service: Manifest) -> Manifest:
        labels = service["metadata"]["labels"] | {
            "kubernetes.io/service-name": service["metadata"]["name"]
        }
        ports = [{"name": it["name"], "port": it["targetPort"]} for it in service["spec"]["ports"]]
        return {
            "metadata": {"name": name, "labels": labels},
            "addressType": "IPv4",
            "ports": ports,
            "endpoints": self._endpoints(team, name),
        }

    def _endpoints(self, team: str, name: str) -> list[Manifest]:
        pick, replica_set = self._random, f"{name[:-6]}-{self._hex(10)}"
        return [
            {
                "addresses": [f"10.42.{pick.randrange(10, 250)}.{pick.randrange(2, 250)}"],
                "conditions": {"ready": True, "serving": True, "terminating": False},
                "nodeName": f"shop-{pick.randrange(500)}",
                "targetRef": {
                    "kind": "Pod",
                    "namespace": team,
                    "name": f"{replica_set}-{self._hex(5)}",
                    "uid": "-".join(self._hex(size) for size in (8, 4, 4, 4, 12)),
                },
            }
            for _ in range(3)
        ]

    def _hex(self, digits: int) -> str:
        return "".join(self._random.choices("0123456789abcdef", k=digits))
