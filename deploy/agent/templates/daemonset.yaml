{{- if not (and (kindIs "slice" .Values.servers) .Values.servers) }}
{{- fail "servers must be a list of URLs, as in --set 'servers={https://postern.example:9345}'" }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: &labels
    app.kubernetes.io/name: postern-agent
    app.kubernetes.io/instance: {{ .Release.Name | quote }}
spec:
  selector:
    matchLabels: *labels
  # An agent that cannot use its options exits at once, and so stops the rollout.
  minReadySeconds: 10
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ toJson .Values.maxUnavailable }}
  template:
    metadata:
      labels: *labels
    spec:
      # It dials the kubelet on the node's loopback, and must not depend on the pod network.
      hostNetwork: true
      dnsPolicy: Default
      automountServiceAccountToken: false
      # A Service named postern would set POSTERN_* variables.
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | quote }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: agent
          image: {{ required "image is required; `make package` builds one" .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - agent
            - {{ print "--kubeconfig=" .Values.kubeconfig | quote }}
            - --lb-server-port=0
            {{- range .Values.servers }}
            - {{ print "--server=" . | quote }}
            {{- end }}
            {{- range .Values.allow }}
            - {{ print "--allow=" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{ toJson .Values.env }}
          resources: {{ toJson .Values.resources }}
          # `kubectl logs` may need this very agent, so its last words go in the pod's status.
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsUser: 0 # The owner of the kubelet's key.
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: kubeconfig, mountPath: {{ quote .Values.kubeconfig }}, readOnly: true}
            {{- range $index, $folder := .Values.credentialFolders }}
            - {name: credentials-{{ $index }}, mountPath: {{ quote $folder }}, readOnly: true}
            {{- end }}
      volumes:
        # Not its folder, which on a control plane holds admin.conf and the CAs.
        - name: kubeconfig
          hostPath: {path: {{ quote .Values.kubeconfig }}, type: File}
        {{- range $index, $folder := .Values.credentialFolders }}
        - name: credentials-{{ $index }}
          hostPath: {path: {{ quote $folder }}, type: Directory}
        {{- end }}
