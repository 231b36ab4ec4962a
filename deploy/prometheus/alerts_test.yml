# promtool test rules alerts_test.yml. In each, the job `quiet` comes near to the alert, and must not fire.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="postern", instance="door"}', values: 1 0x30}
      - {series: 'up{job="quiet", instance="door"}', values: 1x30}
    alert_rule_test:
      - alertname: PosternDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: postern, instance: door}
            exp_annotations:
              summary: Postern cannot be scraped.
              description: Run systemctl status postern-server there.
  - interval: 1m
    input_series:
      - {series: 'postern_upstream_healthy_loops{job="postern", instance="door", server="a"}', values: 1 0x30}
      - {series: 'postern_upstream_healthy_loops{job="quiet", instance="door", server="a"}', values: 1 0 1x30}
    alert_rule_test:
      - alertname: PosternApiServerUnhealthy
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: postern, instance: door, server: a}
            exp_annotations:
              summary: Postern finds an API server unhealthy.
              description: The label server names it, and the log says why.
  - interval: 1m
    input_series:
      - {series: 'postern_tunnels{job="postern", instance="door"}', values: 10x5 7x30}
      - {series: 'postern_tunnels{job="quiet", instance="door"}', values: 10x5 9x30}
    alert_rule_test:
      - alertname: PosternTunnelsLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: postern}
            exp_annotations:
              summary: Over a fifth of the tunnels of the last hour are gone.
              description: postern node list says which nodes, and why.
  - interval: 1m
    input_series:
      - {series: 'postern_streams_lost_total{job="postern", instance="door"}', values: 0+1x45}
      - {series: 'postern_streams_lost_total{job="quiet", instance="door"}', values: 0x35 9x10}
    alert_rule_test:
      - alertname: PosternStreamsLost
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: postern, instance: door}
            exp_annotations:
              summary: Streams keep ending because they cannot be resumed.
              description: The column LOST of postern node list says whose, and the log says why.
  - interval: 1m
    input_series:
      - {series: 'postern_peers{job="postern", instance="door", state="unreachable"}', values: 1x30}
      - {series: 'postern_peers{job="quiet", instance="door", state="unreachable"}', values: 0x30}
    alert_rule_test:
      - alertname: PosternPeerUnreachable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: postern, instance: door, state: unreachable}
            exp_annotations:
              summary: A server cannot reach another, or the nodes that it holds.
              description: Run postern peer list, and postern peer remove if it is gone for good.
  - interval: 1m
    input_series:
      - {series: 'postern_secrets_generation{job="postern", instance="door"}', values: 2x30}
      - {series: 'postern_secrets_generation{job="postern", instance="other"}', values: 1x30}
      - {series: 'postern_secrets_generation{job="quiet", instance="door"}', values: 2x30}
      - {series: 'postern_secrets_generation{job="quiet", instance="other"}', values: 1 2x30}
    alert_rule_test:
      - alertname: PosternSecretsOutOfStep
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: postern}
            exp_annotations:
              summary: A server lacks the latest tokens, CAs or keys.
              description: The log of the one with the least postern_secrets_generation says why.
  - interval: 1m
    input_series:
      - {series: 'postern_certificate_expiry_timestamp_seconds{job="postern", instance="door", certificate="nodes"}', values: 500000x30}
      - {series: 'postern_certificate_expiry_timestamp_seconds{job="quiet", instance="door", certificate="nodes"}', values: 700000x30}
    alert_rule_test:
      - alertname: PosternCertificateEndsSoon
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: postern, instance: door, certificate: nodes}
            exp_annotations:
              summary: A certificate ends within a week.
              description: Run postern certificate check. If it is that of nodes, a node has been away too long to renew.
  - interval: 1m
    input_series:
      - {series: 'postern_requests_total{job="postern", instance="door", code="200"}', values: 0+100x30}
      - {series: 'postern_requests_total{job="postern", instance="door", code="503"}', values: 0+10x30}
      - {series: 'postern_requests_total{job="quiet", instance="door", code="200"}', values: 0+100x30}
      - {series: 'postern_requests_total{job="quiet", instance="door", code="503"}', values: 0+1x30}
    alert_rule_test:
      - alertname: PosternServerErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: postern, instance: door}
            exp_annotations:
              summary: Over 5% of requests fail with a 5xx.
              description: Break postern_requests_total down by route and code.
  - interval: 1m
    input_series:
      - {series: 'postern_requests_shed_total{job="postern", instance="door", level="users"}', values: 0+1x30}
      - {series: 'postern_requests_shed_total{job="quiet", instance="door", level="users"}', values: 0 5x30}
    alert_rule_test:
      - alertname: PosternSheddingRequests
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: postern, instance: door, level: users}
            exp_annotations:
              summary: Requests keep finding no seat, and get 429.
              description: The label level says whose. Look for a flooding client, or a slow API server.
  - interval: 1m
    input_series:
      - {series: 'postern_connections_refused_total{job="postern", instance="door"}', values: 0x15 1x15}
      - {series: 'postern_connections_refused_total{job="quiet", instance="door"}', values: 3x30}
    alert_rule_test:
      - alertname: PosternRefusingConnections
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: postern, instance: door}
            exp_annotations:
              summary: Connections are turned away.
              description: Raise --max-connections, and the limit on open files.
  - interval: 1m
    input_series:
      - {series: 'postern_log_lines_dropped_total{job="postern", instance="door", log="audit"}', values: 0x15 1x15}
      - {series: 'postern_log_lines_dropped_total{job="quiet", instance="door", log="audit"}', values: 0x30}
    alert_rule_test:
      - alertname: PosternLogLinesDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: postern, instance: door, log: audit}
            exp_annotations:
              summary: Lines of the audit or access log are lost.
              description: Its disk is full, or too slow.
  - interval: 1m
    input_series:
      - {series: 'postern_reloads_total{job="postern", instance="door", outcome="failed"}', values: 0x15 1x15}
      - {series: 'postern_reloads_total{job="quiet", instance="door", outcome="failed"}', values: 0x30}
    alert_rule_test:
      - alertname: PosternReloadFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: postern, instance: door, outcome: failed}
            exp_annotations:
              summary: A changed certificate or kubeconfig could not be used.
              description: The last good one is still in use. The log names the file.
