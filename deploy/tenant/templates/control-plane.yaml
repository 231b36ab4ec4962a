{{- if .Values.controlPlane.enabled }}
{{- $charter := include "tenant.charter" . | fromJson }}
{{- if $charter.advertise }}
{{- fail (printf "the tenant's control plane is at %s, outside the cluster: set controlPlane.enabled=false" $charter.advertise) }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: control-plane
spec:
  replicas: 1
  serviceName: api
  selector:
    matchLabels: {app.kubernetes.io/component: control-plane}
  template:
    metadata:
      labels: {app.kubernetes.io/component: control-plane}
      annotations:
        kubectl.kubernetes.io/default-container: postern
        {{- include "tenant.keysChecksum" (list . "control-plane") | nindent 8 }}
    spec:
      serviceAccountName: postern
      {{- include "tenant.podSettings" (list .Values .Values.controlPlane) | nindent 6 }}
      dnsPolicy: {{ .Values.controlPlane.dnsPolicy }}
      # Each needs those before it. As sidecars they start in this order, and stop in reverse.
      initContainers:
        - name: etcd
          restartPolicy: Always
          {{- include "tenant.containerSettings" (list .Values "etcd") | nindent 10 }}
          # No TCP port, which the tenant could have its API server dial. etcd takes the HOST:PORT
          # of such a URL for the name of a socket in its working directory.
          workingDir: /run/etcd
          command: [etcd]
          args:
            - --name=tenant
            - --data-dir=/var/lib/etcd/data
            - --listen-client-urls=unix://client:0
            - --advertise-client-urls=unix://client:0
            - --listen-peer-urls=unix://peer:0
            - --initial-advertise-peer-urls=unix://peer:0
            - --initial-cluster=tenant=unix://peer:0
            - --enable-grpc-gateway=false
            {{- range .Values.etcd.extraFlags }}
            - {{ quote . }}
            {{- end }}
          # Neither this nor the API server has a port for the kubelet, so it asks through Postern.
          livenessProbe:
            httpGet: {scheme: HTTPS, port: 8443, path: "/postern/readyz?exclude=syncer"}
            initialDelaySeconds: 120
            periodSeconds: 20
            timeoutSeconds: 15
            failureThreshold: 15
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: etcd-sockets, mountPath: /run/etcd}

        - name: apiserver
          restartPolicy: Always
          {{- /* The official image's program has this file capability, and cannot start without it. */}}
          {{- include "tenant.containerSettings" (list .Values "apiServer" "NET_BIND_SERVICE") | nindent 10 }}
          command: [kube-apiserver]
          args:
            - --etcd-servers=unix:///run/etcd/client:0
            - --bind-address=127.0.0.1
            - --secure-port=6443
            # As in apiserver.flags, which `tenant init` writes.
            - --allow-privileged=true
            - --authorization-mode=RBAC
            - --client-ca-file=/etc/postern/tenant/client-ca.crt
            - --disable-admission-plugins=TaintNodesByCondition,PersistentVolumeClaimResize
            - --endpoint-reconciler-type=none
            - --profiling=false
            - --proxy-client-cert-file=/etc/postern/tenant/client-auth-proxy.crt
            - --proxy-client-key-file=/etc/postern/tenant/client-auth-proxy.key
            - --requestheader-allowed-names=system:auth-proxy
            - --requestheader-client-ca-file=/etc/postern/tenant/request-header-ca.crt
            - --requestheader-extra-headers-prefix=X-Remote-Extra-
            - --requestheader-group-headers=X-Remote-Group
            - --requestheader-username-headers=X-Remote-User
            - --service-account-extend-token-expiration=false
            - --service-account-issuer=https://kubernetes.default.svc.{{ $charter.clusterDomain }}
            - --service-account-jwks-uri=https://kubernetes.default.svc.{{ $charter.clusterDomain }}/openid/v1/jwks
            - --service-account-key-file=/etc/postern/tenant/service-account.pub
            - --service-account-signing-key-file=/etc/postern/tenant/service-account.key
            - --service-cluster-ip-range={{ $charter.serviceCidr }}
            - --service-node-port-range=1-65535
            - --tls-cert-file=/etc/postern/tenant/serving-apiserver.crt
            - --tls-private-key-file=/etc/postern/tenant/serving-apiserver.key
            {{- if ge (include "tenant.apiServerMinor" .Values.apiServer | atoi) 33 }}
            - --requestheader-uid-headers=X-Remote-Uid
            {{- end }}
            {{- range .Values.apiServer.extraFlags }}
            - {{ quote . }}
            {{- end }}
          livenessProbe:
            httpGet: {scheme: HTTPS, port: 8443, path: "/postern/readyz?exclude=syncer"}
            initialDelaySeconds: 120
            periodSeconds: 20
            timeoutSeconds: 15
            failureThreshold: 9
          volumeMounts:
            - {name: apiserver-keys, mountPath: /etc/postern/tenant, readOnly: true}
            - {name: etcd-sockets, mountPath: /run/etcd, readOnly: true}

        - name: postern
          restartPolicy: Always
          {{- include "tenant.containerSettings" (list .Values "postern") | nindent 10 }}
          args:
            - tenant
            - run
            - --data-dir=/etc/postern/tenant
            - {{ printf "--hosts-image=%s" .Values.hostsImage | quote }}
            {{- range .Values.postern.extraFlags }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 8443}
          startupProbe:
            httpGet: {scheme: HTTPS, port: 8443, path: /postern/readyz}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 600
          # While the host's API is away, the tenant's own still answers.
          readinessProbe:
            httpGet: {scheme: HTTPS, port: 8443, path: "/postern/readyz?exclude=syncer"}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 6
          livenessProbe:
            httpGet: {scheme: HTTPS, port: 8443, path: /postern/livez}
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - {name: postern-keys, mountPath: /etc/postern/tenant, readOnly: true}
            - name: host-token
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
            {{- range .Values.postern.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}

      containers:
        - name: controller-manager
          {{- include "tenant.containerSettings" (list .Values "controllerManager") | nindent 10 }}
          command: [kube-controller-manager]
          args:
            - --secure-port=10257
            # As in controller-manager.flags, which `tenant init` writes.
            - --authentication-kubeconfig=/etc/postern/tenant/controller-manager.kubeconfig
            - --authorization-kubeconfig=/etc/postern/tenant/controller-manager.kubeconfig
            - --cluster-signing-kube-apiserver-client-cert-file=/etc/postern/tenant/client-ca.crt
            - --cluster-signing-kube-apiserver-client-key-file=/etc/postern/tenant/client-ca.key
            - --controllers=*,-nodeipam,-nodelifecycle,-persistentvolume-binder,-attachdetach,-persistentvolume-expander,-cloud-node-lifecycle,-ttl,-taint-eviction-controller
            - --kubeconfig=/etc/postern/tenant/controller-manager.kubeconfig
            - --leader-elect=false
            - --profiling=false
            - --root-ca-file=/etc/postern/tenant/server-ca.crt
            - --service-account-private-key-file=/etc/postern/tenant/service-account.key
            - --use-service-account-credentials=true
            {{- range .Values.controllerManager.extraFlags }}
            - {{ quote . }}
            {{- end }}
          livenessProbe:
            httpGet: {scheme: HTTPS, port: 10257, path: /healthz}
            initialDelaySeconds: 30
            timeoutSeconds: 15
            failureThreshold: 8
          volumeMounts:
            - {name: controller-keys, mountPath: /etc/postern/tenant, readOnly: true}

      volumes:
        {{- include "tenant.keys" (list "apiserver-keys" "client-ca.crt" "client-auth-proxy.crt" "client-auth-proxy.key" "request-header-ca.crt" "serving-apiserver.crt" "serving-apiserver.key" "service-account.key" "service-account.pub") | nindent 8 }}
        {{- include "tenant.keys" (list "postern-keys" "tenant.json" "server-ca.crt" "server-ca.key" "client-ca.crt" "client-auth-proxy.crt" "client-auth-proxy.key" "client-postern.crt" "client-postern.key" "request-header-ca.crt") | nindent 8 }}
        {{- include "tenant.keys" (list "controller-keys" "controller-manager.kubeconfig" "client-ca.crt" "client-ca.key" "server-ca.crt" "service-account.key") | nindent 8 }}
        - name: host-token
          projected:
            defaultMode: 288 # 0440
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 3600}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
        - name: etcd-sockets
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        {{- if not .Values.etcd.persistence.enabled }}
        - name: data
          emptyDir: {}
        {{- end }}
        {{- range .Values.postern.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  {{- with .Values.etcd.persistence }}
  {{- if .enabled }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .size }}}
  {{- end }}
  {{- end }}
{{- end }}
