apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data: {greeting: "welcome to {{ .Values.owner }}"}
---
apiVersion: v1
kind: Secret
metadata: {name: web}
stringData: {password: "{{ .Values.owner }}-password"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: web}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: {{ .Values.image }}
          command:
            - sh
            - -ec
            - |
              hostname >>/data/visitors
              echo "$(cat /config/greeting), $PASSWORD, edition {{ .Values.edition }}" >/tmp/index.html
              cat /tmp/index.html
              exec httpd -f -p 8080 -h /tmp
          env:
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: web, key: password}}}
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: data, mountPath: /data}
      volumes:
        - {name: config, configMap: {name: web}}
        - {name: data, persistentVolumeClaim: {claimName: web}}
