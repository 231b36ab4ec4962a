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

  # These expect the job `postern-nodes`, with the same targets. Every server reports every node.
  - name: postern-nodes
    interval: 1m
    rules:
      # One series for each node that is down or unwell, whose value is since when. A server that is
      # cut off from the others takes their nodes for lost, so any that has a tunnel overrules it,
      # and otherwise the latest news counts.
      - record: node:postern_problem_timestamp_seconds:latest
        expr: >-
          topk by (job, node) (1, max by (job, node, health, cause, outage, summary, next) (
            postern_node_diagnosis_timestamp_seconds{health="unwell"}
            or (postern_node_diagnosis_timestamp_seconds{health="down"}
                unless on (job, node) postern_node_connected == 1)))
      - record: node:postern_bytes:rate5m
        expr: max by (job, node) (sum by (job, instance, node) (rate(postern_node_bytes_total[5m])))
      - alert: PosternNodeDown
        expr: >-
          node:postern_problem_timestamp_seconds:latest{health="down", cause!="flapping", outage=""}
          < time() - 4 * 60
        for: 1m
        labels: &node-labels {severity: warning, health: "", summary: "", next: ""}
        annotations: &node-annotations
          summary: "{{ $labels.node }}: {{ $labels.summary }}"
          description: "{{ $labels.next }}"
          since: "{{ if $value }}{{ $value | humanizeTimestamp }}{{ else }}not known{{ end }}"
      - alert: PosternNodeFlapping
        expr: node:postern_problem_timestamp_seconds:latest{cause="flapping"}
        for: 1m
        labels: *node-labels
        annotations: *node-annotations
      - alert: PosternNodeUnwell
        expr: >-
          node:postern_problem_timestamp_seconds:latest{health="unwell", cause!="flapping"}
          < time() - 4 * 60
        for: 1m
        labels: *node-labels
        annotations: *node-annotations
      - alert: PosternNodesLostTogether
        expr: >-
          count by (job, outage) (
            node:postern_problem_timestamp_seconds:latest{outage!=""} < time() - 4 * 60)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} nodes were lost together: {{ $labels.outage }}."
          description: >-
            {{ with printf "topk(20, node:postern_problem_timestamp_seconds:latest{job=%q, outage=%q})"
            $labels.job $labels.outage | query | sortByLabel "node" -}}
            Among them are {{ range $i, $one := . }}{{ if $i }}, {{ end }}{{ $one.Labels.node }}{{ end }}.
            {{ with first . }}{{ .Labels.node }}: {{ .Labels.summary }} {{ .Labels.next }}{{ end }}
            {{- end }}
      - alert: PosternNodeCertificateEndsSoon
        expr: >-
          max by (job, node) (postern_node_certificate_expiry_timestamp_seconds)
          > time() < time() + 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }}: Its certificate ends at {{ $value | humanizeTimestamp }}."
          description: It has not renewed. Run postern doctor {{ $labels.node }}.
      # 60 is the group's interval, and 1e9 the bytes that a node may use in a day: set your own.
      - alert: PosternNodeOverByteBudget
        expr: sum_over_time(node:postern_bytes:rate5m[1d]) * 60 > 1e9
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }}: Its tunnel has carried {{ $value | humanize }}B in a day."
          description: postern node show {{ $labels.node }} says what for.
      - alert: PosternNodesNotScraped
        expr: up{job="postern-nodes"} == 0 and on (instance) up{job="postern"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A server does not give its nodes' metrics, which their alerts need.
          description: Apply rbac.yaml again, and see the target's error in Prometheus.
