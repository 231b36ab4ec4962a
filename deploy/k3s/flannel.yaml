# Only for k3s's built-in flannel, which `--agent-config` turns on with FlannelBackend. Flannel
# publishes its node's address by patching the Node's status. From Kubernetes 1.32 it does that as
# the agent's controller, and no longer as the kubelet.
#
# All agents' controllers are one user, so any node can then change every other Node's status,
# annotations and labels. Apply it only if the nodes trust each other.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: postern-stock-agent-flannel
rules:
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: postern-stock-agent-flannel
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: postern-stock-agent-flannel
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:k3s-controller"}
