{{/* As JSON: the charter that `tenant init` stored, with the values laid over it. */}}
{{- define "tenant.charter" -}}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace "control-plane").data | default dict -}}
{{- $charter := get $stored "tenant.json" | b64dec | default "{}" | mustFromJson -}}
{{- $_ := set $charter "serviceCidr" (join "," $charter.serviceCidr) -}}
{{- range $key, $given := .Values.tenant -}}
  {{- $advice := printf "namespace %s holds no tenant: run `postern tenant init` first, or set tenant.%s" $.Release.Namespace $key -}}
  {{- $_ := set $charter $key ($given | default (get $charter $key) | required $advice) -}}
{{- end -}}
{{- toJson $charter -}}
{{- end -}}

{{/* Takes the API server's values, and gives the N of its Kubernetes 1.N, or nothing. */}}
{{- define "tenant.apiServerMinor" -}}
{{- $tag := .image | splitList "@" | first | splitList "/" | last | splitList ":" | rest | join "" -}}
{{- if and .version (not (and (kindIs "string" .version) (regexMatch "^v?1[.][0-9]+" (toString .version)))) -}}
  {{- fail "apiServer.version must be a version of Kubernetes, such as v1.34.3" -}}
{{- end -}}
{{- .version | default $tag | regexFind "^v?1[.][0-9]+" | splitList "." | last -}}
{{- end -}}

{{/* Takes the chart's context and a Secret's name. Stock programs read a kubeconfig only once, so
     an upgrade replaces the pod if `tenant init` has renewed its keys. */}}
{{- define "tenant.keysChecksum" -}}
postern/keys-checksum: {{ (lookup "v1" "Secret" (first .).Release.Namespace (last .)).data | toJson | sha256sum | quote }}
{{- end -}}

{{/* Takes the chart's values and those of one pod. */}}
{{- define "tenant.podSettings" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson (first .).imagePullSecrets }}
{{- range $key, $value := pick (last .) "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes the chart's values, a container's key in them, and any capabilities that it keeps. */}}
{{- define "tenant.containerSettings" -}}
{{- $own := get (first .) (index . 1) -}}
image: {{ required (printf "set %s.image" (index . 1)) $own.image | quote }}
imagePullPolicy: {{ (first .).imagePullPolicy }}
resources: {{ toJson $own.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL], add: {{ toJson (slice . 2) }}}
{{- end -}}

{{/* A volume with some of the control plane's keys. Takes its name, and then theirs. */}}
{{- define "tenant.keys" -}}
- name: {{ first . }}
  secret:
    secretName: control-plane
    defaultMode: 288 # 0440
    items:
      {{- range rest . }}
      - {key: {{ . }}, path: {{ . }}}
      {{- end }}
{{- end -}}
