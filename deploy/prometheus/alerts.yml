# Name this file in rule_files. It expects the job `postern`, with each server of one cluster as a target.
groups:
  - name: postern
    rules:
      - alert: PosternDown
        expr: up{job="postern"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Postern cannot be scraped.
          description: Run systemctl status postern-server there.
      - alert: PosternApiServerUnhealthy
        expr: postern_upstream_healthy_loops == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Postern finds an API server unhealthy.
          description: The label server names it, and the log says why.
      - alert: PosternTunnelsLost
        expr: >-
          sum by (job) (postern_tunnels)
          < 0.8 * max_over_time(sum by (job) (postern_tunnels)[1h:1m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the tunnels of the last hour are gone.
          description: postern node list says which nodes, and why.
      - alert: PosternStreamsLost
        expr: increase(postern_streams_lost_total[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Streams keep ending because they cannot be resumed.
          description: The column LOST of postern node list says whose, and the log says why.
      - alert: PosternPeerUnreachable
        expr: postern_peers{state="unreachable"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A server cannot reach another, or the nodes that it holds.
          description: Run postern peer list, and postern peer remove if it is gone for good.
      - alert: PosternSecretsOutOfStep
        expr: >-
          max by (job) (postern_secrets_generation)
          != min by (job) (postern_secrets_generation)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A server lacks the latest tokens, CAs or keys.
          description: The log of the one with the least postern_secrets_generation says why.
      - alert: PosternCertificateEndsSoon
        expr: postern_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A certificate ends within a week.
          description: Run postern certificate check. If it is that of nodes, a node has been away too long to renew.
      - alert: PosternServerErrors
        expr: >-
          sum by (job, instance) (rate(postern_requests_total{code=~"5.."}[5m]))
          / sum by (job, instance) (rate(postern_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of requests fail with a 5xx.
          description: Break postern_requests_total down by route and code.
      - alert: PosternSheddingRequests
        expr: rate(postern_requests_shed_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests keep finding no seat, and get 429.
          description: The label level says whose. Look for a flooding client, or a slow API server.
      - alert: PosternRefusingConnections
        expr: increase(postern_connections_refused_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Connections are turned away.
          description: Raise --max-connections, and the limit on open files.
      - alert: PosternLogLinesDropped
        expr: increase(postern_log_lines_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Lines of the audit or access log are lost.
          description: Its disk is full, or too slow.
      - alert: PosternReloadFailed
        expr: increase(postern_reloads_total{outcome="failed"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A changed certificate or kubeconfig could not be used.
          description: The last good one is still in use. The log names the file.
