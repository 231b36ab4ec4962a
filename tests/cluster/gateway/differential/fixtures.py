"""The objects that the requests read, and the callers who send them."""

import base64
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from tests.harness.certificates import Authority
from tests.harness.wait import wait_until
from tests.lab.api_lab import ApiLab
from tests.lab.rbac import rule

SHOP = "/api/v1/namespaces/shop"  # Never written to, so that its lists stay the same.
BULK = "/api/v1/namespaces/bulk"  # Large enough to be compressed.
SCRATCH = "/api/v1/namespaces/scratch"

FRONT_PROXY_NAME = "system:auth-proxy"
EXTRA_KEYS = ("scopes", "example.com/team", "example.com/Tier")
STATIC_TOKENS = (
    'token-of-tom,tom,uid-of-tom,"staff,night shift"',
    "token-of-root,root,uid-of-root,system:masters",
    "token-of-the-node,system:node:till,,system:nodes",
    # No header can carry these two. Trimmed, they would be tom and the administrators.
    'token-of-spaces,tom ,,"staff, system:masters"',
    'token-of-controls,"ro\not",uid\x01,deputies',
    'token-of-scripts,山田\t太郎,ü,"staff,Отдел ""А"""',
)

_AUTHENTICATION = "authentication.k8s.io"
_EVERY_VERB = "get list watch create update patch delete deletecollection"


@dataclass(frozen=True)
class Caller:
    certificate: Path | None = None
    headers: tuple[str, ...] = ()


def bearer(token: str) -> str:
    return f"Authorization: Bearer {token}"


def subprotocol(token: str) -> str:
    encoded = base64.urlsafe_b64encode(token.encode()).decode().rstrip("=")
    return f"base64url.bearer.authorization.k8s.io.{encoded}"


class Fixtures:
    def __init__(self, lab: ApiLab) -> None:
        self._lab = lab
        pod = self._create_objects()
        bound = {"kind": "Pod", "name": "bound", "uid": pod["metadata"]["uid"]}
        self.tokens = {
            "static token": "token-of-tom",
            "root": "token-of-root",
            **{name: f"token-of-{name}" for name in ("spaces", "controls", "scripts")},
            "node": "token-of-the-node",
            "service account": lab.service_account_token("clerk", "shop"),
            "pod": lab.service_account_token("default", "shop", boundObjectRef=bound),
            "other audience": lab.service_account_token("clerk", "shop", audiences=["vault"]),
            "bad token": "no-such-token",
        }
        self.certificates = self._issue_certificates()
        self.callers = {
            "anonymous": Caller(),
            **{name: Caller(headers=(bearer(token),)) for name, token in self.tokens.items()},
            **{name: Caller(path) for name, path in self.certificates.items()},
        }
        self._grant_rights()
        self.settled_version = lab.api("GET", f"{SHOP}/configmaps")["metadata"]["resourceVersion"]

    def _create_objects(self) -> Any:
        """Returns the pod that a token is bound to."""

        def create(collection: str, name: str, labels: Any = None, **fields: Any) -> Any:
            metadata = {"name": name, "labels": labels}
            return self._lab.api("POST", collection, {"metadata": metadata, **fields})

        for namespace in "shop", "bulk", "scratch":
            create("/api/v1/namespaces", namespace)
        for name, colour in ("apple", "red"), ("lime", "green"), ("plum", "red"):
            create(f"{SHOP}/configmaps", name, {"colour": colour}, data={"name": name})
        for number in range(3):
            create(f"{BULK}/configmaps", f"crate-{number}", data={"load": "0123456789" * 20_000})
        create(f"{SHOP}/secrets", "safe", stringData={"code": "1234"})
        create(f"{SHOP}/serviceaccounts", "default")
        create("/api/v1/nodes", "till")

        spec = {"containers": [{"name": "main", "image": "none"}]}
        web = create(f"{SHOP}/pods", "web", spec=spec)
        # Nothing dials it: the test answers on the egress socket itself.
        self._lab.api("PUT", f"{SHOP}/pods/web/status", {**web, "status": {"podIP": "192.0.2.7"}})
        return create(f"{SHOP}/pods", "bound", spec={**spec, "nodeName": "till"})

    def _issue_certificates(self) -> dict[str, Path]:
        lab = self._lab
        subjects = {
            "alice": (lab.client_ca, "/O=staff/O=deputies/CN=alice"),
            "with uid": (lab.client_ca, "/O=staff/CN=ursula/kubernetesUID=uid-of-ursula"),
            "stranger": (lab.client_ca, "/CN=stranger"),
            "odd name": (lab.client_ca, "/O=a, b/O=system:authenticated/CN=Zoë O'Hara"),
            "front proxy": (lab.front_proxy_ca, f"/CN={FRONT_PROXY_NAME}"),
            "unlisted proxy": (lab.front_proxy_ca, "/CN=unlisted"),
            "foreign": (Authority.create(lab.directory, "foreign"), "/O=system:masters/CN=eve"),
        }
        issued = {name: ca.issue(lab.path("client"), who) for name, (ca, who) in subjects.items()}
        yesterday = datetime.now(timezone.utc) - timedelta(days=1)
        expired = lab.client_ca.issue(
            lab.path("client"), "/CN=alice", start=yesterday - timedelta(days=1), expiry=yesterday
        )
        return {**issued, "admin": lab.admin, "expired": expired}

    def _grant_rights(self) -> None:
        lab = self._lab
        extras = " ".join(f"userextras/{key}" for key in EXTRA_KEYS)
        lab.grant(
            "staff",
            rule(_EVERY_VERB, "configmaps pods pods/status pods/log pods/proxy pods/exec"),
            rule("get list", "namespaces"),
            rule("get list", "deployments", group="apps"),
            kind="Group",
        )
        lab.grant(
            "deputies",
            rule("impersonate", "users", names="bob system:anonymous"),
            rule("impersonate", "serviceaccounts", names="clerk"),
            rule("impersonate", "groups", names="staff auditors system:unauthenticated"),
            rule("impersonate", "uids", group=_AUTHENTICATION, names="uid-of-bob"),
            rule("impersonate", extras, group=_AUTHENTICATION, names="one two"),
            kind="Group",
        )
        clerk = "system:serviceaccount:shop:clerk"
        lab.grant(clerk, rule("get list watch", "configmaps", names="apple"))

        # An authorizer learns of bindings in order, so the last one stands for all.
        client, token = lab.https(lab.apiservers[0]), self.tokens["service account"]
        apple = ("GET", f"{SHOP}/configmaps/apple", {"Authorization": f"Bearer {token}"})
        wait_until("the rights to take effect", lambda: client.request(*apple).status == 200)
