# `record` only watches Kueue. `schedule` also decides for the queues that are handed over. Both use the same store.
mode: record

image:
  # Build it from the Dockerfile, and name your registry here.
  repository: fairlog
  # By default, the chart's appVersion.
  tag: ""
  pullSecrets: []

kueue:
  # NAMESPACE/NAME of the ConfigMap with Kueue's Configuration. By default it is found through Kueue's CRD.
  configMap: ""
  # Further kinds that own Workloads, such as {apiGroup: example.com, resource: trainings}.
  otherJobKinds: []

tls:
  # A Secret with tls.crt, tls.key and ca.crt. By default the chart makes one.
  secretName: ""
  # Serve plain HTTP, because an ingress or a service mesh adds TLS.
  terminatedByProxy: false

service:
  type: ClusterIP
  annotations: {}

storage:
  size: 10Gi
  className: ""
  # A PersistentVolumeClaim to use in place of a new one.
  existingClaim: ""

# These need the Prometheus Operator.
monitoring:
  # A Secret with a viewer's token under the key `token`. Naming one adds a ServiceMonitor.
  tokenSecret: ""
  # The text of a file of alert rules, given with --set-file. It adds a PrometheusRule.
  rules: ""
  # The labels by which your Prometheus selects both.
  labels: {}

# Write [::] on a cluster that has only IPv6.
listenAddress: 0.0.0.0
extraArgs: []
env: []
resources:
  requests: {cpu: 100m, memory: 512Mi}
priorityClassName: ""
nodeSelector: {}
tolerations: []
