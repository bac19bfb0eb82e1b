# It listens on the pod's loopback only. Reach it with `kubectl exec` or `kubectl port-forward`.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fairlog-schedule
  namespace: fairlog
spec:
  replicas: 1
  selector:
    matchLabels: {app: fairlog-schedule}
  template:
    metadata:
      labels: {app: fairlog-schedule}
    spec:
      serviceAccountName: fairlog-schedule
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: fairlog
          image: fairlog:0.1.0   # build it from the Dockerfile, and name your registry here
          args: [kube, schedule, --data, /data/store, -f, /etc/fairlog/configuration.yaml, --log-format, json]
          env:
            - {name: HOME, value: /tmp}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: configuration, mountPath: /etc/fairlog}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: configuration, configMap: {name: fairlog-schedule}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: fairlog-schedule
  namespace: fairlog
data:
  # It is read at each start.
  configuration.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    fairSharing:
      preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]
