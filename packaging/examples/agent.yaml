# The options of postern-agent.service. `man postern` lists them all.

# Required.
#server: https://postern.example:6443

# For a new node: a copy of the server's /var/lib/postern/server/temporary-token, with mode 0600,
# or of agent-token, which does not expire. It may be deleted once the node has joined.
#token-file: /etc/postern/token

# Or, for a node that is in the cluster already:
#kubeconfig: /etc/kubernetes/kubelet.conf

# If not the host name.
#node-name: shop

# What the server may have dialled, besides the kubelet and the pods.
#allow: ["127.0.0.1:22"]
