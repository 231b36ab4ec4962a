# What the controller in a k3s, k8e or rke2 agent reads. Their own servers grant this; a stock
# kube-apiserver does not. Without it an agent never learns which dials to allow, and exits after a
# quarter of an hour.
#
# Nothing here writes. An agent's built-in flannel also needs flannel.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: postern-stock-agent
rules:
  # Its kubelet's port, and the addresses and ports of its pods. RBAC cannot narrow either to one
  # node's, so every agent can read every pod's spec.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  # For its network policy controller, if `--agent-config` turns that on.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: postern-stock-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: postern-stock-agent
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:k3s-controller"}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:k8e-controller"}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:rke2-controller"}
---
# The servers to open tunnels to. An agent first asks whether it may list all of this namespace's,
# so the rules cannot name the `kubernetes` Service.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: postern-stock-agent
  namespace: default
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
  # Older agents read these instead.
  - apiGroups: [""]
    resources: [endpoints]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: postern-stock-agent
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: postern-stock-agent
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:k3s-controller"}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:k8e-controller"}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:rke2-controller"}
