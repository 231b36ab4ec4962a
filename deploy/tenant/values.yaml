# README.md says how to install the chart.

# What `postern tenant init` decided. Left empty, each is read from the Secret that it stored, so
# only `helm template`, which reads no cluster, needs them.
tenant:
  clusterDomain: ""
  serviceCidr: ""

imagePullPolicy: IfNotPresent
imagePullSecrets: []

controlPlane:
  # Off for a tenant made with --advertise, whose control plane runs elsewhere. That leaves DNS.
  enabled: true
  # ClusterFirst lets a hook's URL name one of the host's Services, and a tenant's webhook too.
  dnsPolicy: Default
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Has sh and awk. It runs first in a pod that has a subdomain, so that `hostname -f` is right.
hostsImage: registry.k8s.io/e2e-test-images/busybox:1.36.1-1

postern:
  # Required. scripts/probe_image.py builds one.
  image: ""
  # For `postern tenant run`, such as --hook-url=URL.
  extraFlags: []
  # For files that those flags name. The volumes are the pod's, and only this container mounts them.
  extraVolumes: []
  extraVolumeMounts: []
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 512Mi}

apiServer:
  image: registry.k8s.io/kube-apiserver:v1.34.3
  # Such as v1.34.3, if the image's tag does not say it. From 1.33 it is told users' UIDs.
  version: ""
  extraFlags: []
  resources:
    requests: {cpu: 100m, memory: 300Mi}
    limits: {memory: 2Gi}

controllerManager:
  image: registry.k8s.io/kube-controller-manager:v1.34.3
  extraFlags: []
  resources:
    requests: {cpu: 20m, memory: 100Mi}
    limits: {memory: 1Gi}

etcd:
  image: registry.k8s.io/etcd:3.6.5-0
  extraFlags: []
  resources:
    requests: {cpu: 50m, memory: 100Mi}
    limits: {memory: 1Gi}
  persistence:
    # Without it, all that the tenant has made is lost with the pod.
    enabled: true
    size: 5Gi
    # Empty means the host's default.
    storageClassName: ""

dns:
  image: registry.k8s.io/coredns/coredns:v1.12.1
  replicas: 1
  # Where names outside the tenant are looked up. This file is the node's, so the names of the
  # host's Services do not resolve.
  upstreams: [/etc/resolv.conf]
  extraFlags: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
