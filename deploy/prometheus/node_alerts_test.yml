# promtool test rules node_alerts_test.yml. Each has the servers a and b.
rule_files: [alerts.yml]
tests:
  - name: A node is down once, five minutes after it was last heard
    interval: 1m
    input_series:
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="a", node="shop", health="down", cause="agent-stopped", summary="Stopped.", next="Start it."}', values: _x2 120x30}
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="b", node="shop", health="down", cause="agent-stopped", summary="Stopped.", next="Start it."}', values: _x2 120x30}
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="a", node="revoked", health="retired", cause="revoked"}', values: 0x30}
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="a", node="new", health="waiting", cause="quarantined"}', values: 0x30}
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="a", node="direct", health="ok"}', values: 0x30}
      - {series: 'postern_node_connected{job="nodes", instance="a", node="direct"}', values: 0x30}
    alert_rule_test:
      - {alertname: PosternNodeDown, eval_time: 6m}
      - alertname: PosternNodeDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodes, node: shop, cause: agent-stopped}
            exp_annotations: {summary: "shop: Stopped.", description: Start it., since: "1970-01-01 00:02:00 +0000 UTC"}
  - name: A server that is cut off from the other is overruled
    interval: 1m
    input_series:
      - {series: 'postern_node_connected{job="nodes", instance="a", node="well"}', values: 1x30}
      - {series: 'postern_node_connected{job="nodes", instance="b", node="well"}', values: 0x30}
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="a", node="well", health="ok"}', values: 1x30}
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="b", node="well", health="down", cause="server-lost", outage="server a"}', values: 60x30}
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="a", node="shop", health="down", cause="link-silent", summary="Silent.", next="Check."}', values: 120x30}
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="b", node="shop", health="down", cause="server-lost", outage="server a"}', values: 60x30}
    alert_rule_test:
      - {alertname: PosternNodesLostTogether, eval_time: 20m}
      - alertname: PosternNodeDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodes, node: shop, cause: link-silent}
            exp_annotations: {summary: "shop: Silent.", description: Check., since: "1970-01-01 00:02:00 +0000 UTC"}
  - name: A flapping node has one alert, whether it is here or away
    interval: 1m
    input_series:
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="a", node="shop", health="down", cause="flapping", summary="Flaps.", next="Check."}', values: 60x9 stale}
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="a", node="shop", health="unwell", cause="flapping", summary="Flaps.", next="Check."}', values: _x10 60x20}
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="b", node="shop", health="down", cause="flapping", summary="Flaps.", next="Check."}', values: 60x10 stale}
    alert_rule_test:
      - {alertname: PosternNodeDown, eval_time: 9m}
      - {alertname: PosternNodeUnwell, eval_time: 20m}
      - alertname: PosternNodeFlapping
        eval_time: 10m
        exp_alerts: &flapping
          - exp_labels: {severity: warning, job: nodes, node: shop, cause: flapping}
            exp_annotations: {summary: "shop: Flaps.", description: Check., since: "1970-01-01 00:01:00 +0000 UTC"}
      - {alertname: PosternNodeFlapping, eval_time: 11m, exp_alerts: *flapping}
  - name: A connected node may be unwell, since a time that is not known
    interval: 1m
    input_series:
      - {series: 'postern_node_connected{job="nodes", instance="a", node="shop"}', values: 1x30}
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="a", node="shop", health="unwell", cause="wrong-clock", summary="Clock.", next="Set it."}', values: 0x30}
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="b", node="shop", health="unwell", cause="wrong-clock", summary="Clock.", next="Set it."}', values: 0x30}
    alert_rule_test:
      - alertname: PosternNodeUnwell
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodes, node: shop, cause: wrong-clock}
            exp_annotations: {summary: "shop: Clock.", description: Set it., since: not known}
  - name: An outage has one alert, and its nodes have none
    interval: 1m
    input_series:
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="a", node="till-1", health="down", cause="link-silent", outage="address X", summary="Silent.", next="Check."}', values: 60x30}
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="b", node="till-1", health="down", cause="link-silent", outage="address X", summary="Silent.", next="Check."}', values: 60x30}
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="a", node="till-2", health="down", cause="link-closed", outage="address X"}', values: 70x30}
      - {series: 'postern_node_diagnosis_timestamp_seconds{job="nodes", instance="a", node="till-3", health="down", cause="link-silent", outage="address X"}', values: 65x30}
    alert_rule_test:
      - {alertname: PosternNodeDown, eval_time: 20m}
      - alertname: PosternNodesLostTogether
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: nodes, outage: address X}
            exp_annotations:
              summary: "3 nodes were lost together: address X."
              description: "Among them are till-1, till-2, till-3. till-1: Silent. Check."
  - name: A certificate that ends soon, but not one that ends later or has ended
    interval: 1m
    input_series:
      - {series: 'postern_node_certificate_expiry_timestamp_seconds{job="nodes", instance="a", node="shop"}', values: 518400x30}
      - {series: 'postern_node_certificate_expiry_timestamp_seconds{job="nodes", instance="b", node="shop"}', values: 518400x30}
      - {series: 'postern_node_certificate_expiry_timestamp_seconds{job="nodes", instance="a", node="later"}', values: 700000x30}
      - {series: 'postern_node_certificate_expiry_timestamp_seconds{job="nodes", instance="a", node="ended"}', values: 60x30}
    alert_rule_test:
      - alertname: PosternNodeCertificateEndsSoon
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodes, node: shop}
            exp_annotations:
              summary: "shop: Its certificate ends at 1970-01-07 00:00:00 +0000 UTC."
              description: It has not renewed. Run postern doctor shop.
  - name: Bytes count once however many servers tell them, for all purposes, and over all tunnels
    interval: 1m
    input_series:
      - {series: 'postern_node_bytes_total{job="nodes", instance="a", node="shop", purpose="streams"}', values: 0+20000000x9 0+20000000x10 200000000x20}
      - {series: 'postern_node_bytes_total{job="nodes", instance="a", node="shop", purpose="api"}', values: 0+40000000x9 0+40000000x10 400000000x20}
      - {series: 'postern_node_bytes_total{job="nodes", instance="a", node="thrifty", purpose="api"}', values: 0+20000000x40}
      - {series: 'postern_node_bytes_total{job="nodes", instance="b", node="thrifty", purpose="api"}', values: 0+20000000x40}
    alert_rule_test:
      - alertname: PosternNodeOverByteBudget
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodes, node: shop}
            exp_annotations:
              summary: "shop: Its tunnel has carried 1.14GB in a day."
              description: postern node show shop says what for.
  - name: A server that is down has an alert of its own
    interval: 1m
    input_series:
      - {series: 'up{job="postern", instance="a"}', values: 1x30}
      - {series: 'up{job="postern", instance="b"}', values: 0x30}
      - {series: 'up{job="postern-nodes", instance="a"}', values: 0x30}
      - {series: 'up{job="postern-nodes", instance="b"}', values: 0x30}
    alert_rule_test:
      - alertname: PosternNodesNotScraped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: postern-nodes, instance: a}
            exp_annotations:
              summary: A server does not give its nodes' metrics, which their alerts need.
              description: Apply rbac.yaml again, and see the target's error in Prometheus.
