"""Pieces of RBAC objects."""

from collections.abc import Sequence

from tests.lab.kubectl import Manifest

RBAC_GROUP = "rbac.authorization.k8s.io"

Rule = dict[str, list[str]]


def rule(verbs: str, resources: str, *, group: str = "", names: str = "") -> Rule:
    """Takes lists of words, as in `rule("get list", "pods pods/log")`. A "/path" is a URL."""
    if resources.startswith("/"):
        return {"verbs": verbs.split(), "nonResourceURLs": resources.split()}
    return {
        "verbs": verbs.split(),
        "apiGroups": [group],
        "resources": resources.split(),
        "resourceNames": names.split(),
    }


def binding(role: str, kind: str, subject: str) -> Manifest:
    """The body of a binding to a ClusterRole, which gives it its name."""
    return {
        "metadata": {"name": role},
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": RBAC_GROUP, "kind": kind, "name": subject}],
    }


def renamed(manifests: Sequence[Manifest], suffix: str) -> list[Manifest]:
    """The same roles and bindings under other names. References to stock roles stay."""
    own = {manifest["metadata"]["name"] for manifest in manifests}
    copies = []
    for manifest in manifests:
        copy = dict(manifest)
        for key in "metadata", "roleRef":
            if key in copy and copy[key]["name"] in own:
                copy[key] = {**copy[key], "name": copy[key]["name"] + suffix}
        copies.append(copy)
    return copies
