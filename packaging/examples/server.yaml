# The options of postern-server.service. `man postern` lists them all.
# With none, the server makes its own CAs, listens on :6443, and needs no Kubernetes.

# The names and addresses by which nodes call this server, besides its interfaces'.
#tls-san: [postern.example]

# New nodes wait for `postern node approve`.
#admission: manual

# For a new cluster, which postern-control-plane.service runs.
#new-cluster: true
#advertise-address: 192.0.2.1
#pod-network: true
#metrics-api: true

# Beside a kubeadm control plane, with that cluster's ranges.
#listen: ":9345"
#pki-dir: /etc/kubernetes/pki
#kubeconfig: /etc/kubernetes/admin.conf
#service-cidr: 10.96.0.0/12
#cluster-cidr: 10.244.0.0/16

# The unit can write only in /var/lib/postern and /var/log/postern.
#access-log: /var/log/postern/access.log
