# Scrapes Postern, and through it every kubelet, behind NAT or not. Apply rbac.yaml first.
#
# As it stands, this is for a pod with the service account monitoring/prometheus, in a cluster
# whose `kubernetes` Service leads to Postern. Anywhere else, replace kubernetes.default.svc:443
# with Postern's address, and the two files with the cluster's CA and that account's token.
global:
  scrape_interval: 15s

scrape_configs:
  - job_name: postern
    metrics_path: /postern/metrics
    scheme: https
    tls_config: &tls
      ca_file: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    authorization: &token
      credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token
    # With several servers, list each one's own address: the Service would mix their counters.
    static_configs: &servers
      - targets: [&postern "kubernetes.default.svc:443"]

  # About ten series for each node, from each server. For thousands, set scrape_interval: 1m here.
  - job_name: postern-nodes
    metrics_path: /postern/metrics/nodes
    scheme: https
    tls_config: *tls
    authorization: *token
    static_configs: *servers

  - job_name: kubelet
    metrics_path: /metrics
    scheme: https
    tls_config: *tls
    authorization: *token
    kubernetes_sd_configs: &nodes
      - role: node
        api_server: https://kubernetes.default.svc:443
        tls_config: *tls
        authorization: *token
    # A node's own address may be out of reach, or another node's too. Ask for it by name.
    # Postern serves this path, which the API server does not have.
    relabel_configs: &through-postern
      - target_label: __address__
        replacement: *postern
      - source_labels: [__meta_kubernetes_node_name, __metrics_path__]
        regex: (.+);(.+)
        target_label: __metrics_path__
        replacement: /api/v1/nodes/$1$2

  - job_name: cadvisor
    metrics_path: /metrics/cadvisor
    scheme: https
    tls_config: *tls
    authorization: *token
    kubernetes_sd_configs: *nodes
    relabel_configs: *through-postern
