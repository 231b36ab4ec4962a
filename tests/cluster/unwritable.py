"""Secrets that admission will not let anyone write."""

from collections.abc import Iterator
from contextlib import contextmanager

from tests.harness.wait import wait_until
from tests.lab.server_group import ServerGroup

REFUSAL = "this Secret is frozen"

_POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
_BINDINGS = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"


@contextmanager
def unwritable_secrets(group: ServerGroup, namespace: str, *names: str) -> Iterator[None]:
    """They need not exist."""
    secrets = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]}
    check = f"!(object.metadata.name in {list(names)})"
    policy = {
        "matchConstraints": {"resourceRules": [{**secrets, "operations": ["CREATE", "UPDATE"]}]},
        "validations": [{"expression": check, "message": REFUSAL}],
    }
    binding = {"policyName": "frozen", "validationActions": ["Deny"]}

    def refusals() -> set[bool]:
        path = f"/api/v1/namespaces/{namespace}/secrets?dryRun=All"
        clients = map(group.direct, group.apiservers)
        body = {"metadata": {"name": names[0]}}
        return {REFUSAL in client.request("POST", path, body=body).text for client in clients}

    for collection, spec in (_POLICIES, policy), (_BINDINGS, binding):
        group.api("POST", collection, {"metadata": {"name": "frozen"}, "spec": spec})
    try:
        wait_until("the policy to count", lambda: refusals() == {True})
        yield
    finally:
        for collection in _BINDINGS, _POLICIES:
            group.api("DELETE", f"{collection}/frozen")
        wait_until("the policy to go", lambda: refusals() == {False})
