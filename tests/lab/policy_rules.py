"""What NetworkPolicies mean, as nftables rules for one node. IPv4 and numbered ports only."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, collapse_addresses

from tests.lab.kubectl import Manifest

# Each direction's key for peers in a policy, and the packet's fields for the pod and its peer.
_DIRECTIONS = {"Egress": ("to", "saddr", "daddr"), "Ingress": ("from", "daddr", "saddr")}

# A node always reaches its own pods, but a pod's egress rules cover its own node too. It rejects
# where most enforcers drop, so that a test of what is blocked need not wait.
_TABLE = """
table ip network_policy
delete table ip network_policy
table ip network_policy {{
  chain Egress {{
    {Egress}
  }}
  chain Ingress {{
    {Ingress}
  }}
  chain forward {{
    type filter hook forward priority filter
    ct state new jump Egress
    ct state new jump Ingress
  }}
  chain input {{
    type filter hook input priority filter
    ct state new jump Egress
  }}
}}
"""


@dataclass(frozen=True)
class View:
    """The cluster as an enforcer knows it. Every pod has an address."""

    pods: Sequence[Manifest] = ()
    namespaces: Sequence[Manifest] = ()
    policies: Sequence[Manifest] = ()


def ruleset(view: View, node: str) -> str:
    chains = {
        direction: "\n".join(
            rule
            for pod in view.pods
            if pod["spec"]["nodeName"] == node
            for rule in _rules_for(view, pod, direction)
        )
        for direction in _DIRECTIONS
    }
    return _TABLE.format(**chains)


def _rules_for(view: View, pod: Manifest, direction: str) -> Iterator[str]:
    peers_key, own_field, peer_field = _DIRECTIONS[direction]
    own = f"ip {own_field} {pod['status']['podIP']}"
    namespace = pod["metadata"]["namespace"]
    specs = [
        policy["spec"]
        for policy in view.policies
        if policy["metadata"]["namespace"] == namespace
        and direction in policy["spec"]["policyTypes"]
        and _selects(policy["spec"].get("podSelector", {}), pod)
    ]
    for rule in (rule for spec in specs for rule in spec.get(direction.lower(), [])):
        # A rule that lists no peers, or no ports, allows them all.
        peers = [
            match
            for peer in rule.get(peers_key, [])
            for match in _peer_matches(view, namespace, peer, f"ip {peer_field}")
        ]
        for match in peers if rule.get(peers_key) else [""]:
            for port in list(map(_port_match, rule.get("ports", []))) or [""]:
                yield f"{own} {match} {port} return"
    if specs:
        yield f"{own} reject"


def _peer_matches(view: View, namespace: str, peer: Manifest, field: str) -> Iterator[str]:
    if block := peer.get("ipBlock"):
        if ":" not in block["cidr"]:
            ranges = collapse_addresses(map(IPv4Network, block.get("except", [])))
            excepted = ", ".join(map(str, ranges))
            yield f"{field} {block['cidr']}" + (f" {field} != {{ {excepted} }}" if excepted else "")
        return
    namespaces = {namespace}
    if (selector := peer.get("namespaceSelector")) is not None:
        namespaces = {it["metadata"]["name"] for it in view.namespaces if _selects(selector, it)}
    wanted = peer.get("podSelector", {})
    for pod in view.pods:
        if pod["metadata"]["namespace"] in namespaces and _selects(wanted, pod):
            yield f"{field} {pod['status']['podIP']}"


def _port_match(port: Manifest) -> str:
    first, last = port.get("port", 1), port.get("endPort", port.get("port", 65535))
    if not isinstance(first, int):
        raise NotImplementedError(f"the port {first!r} has a name")
    return f"{port['protocol'].lower()} dport {first if first == last else f'{first}-{last}'}"


def _selects(selector: Manifest, subject: Manifest) -> bool:
    labels: Mapping[str, str] = subject["metadata"].get("labels", {})

    def holds(expression: Manifest) -> bool:
        value, values = labels.get(expression["key"]), expression.get("values", [])
        return {
            "In": value in values,
            "NotIn": value not in values,
            "Exists": value is not None,
            "DoesNotExist": value is None,
        }[expression["operator"]]

    has_labels = selector.get("matchLabels", {}).items() <= labels.items()
    return has_labels and all(map(holds, selector.get("matchExpressions", [])))
