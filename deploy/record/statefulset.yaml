# It listens on the pod's loopback only. Reach it with `kubectl exec` or `kubectl port-forward`.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fairlog-record
  namespace: fairlog
spec:
  replicas: 1
  selector:
    matchLabels: {app: fairlog-record}
  template:
    metadata:
      labels: {app: fairlog-record}
    spec:
      serviceAccountName: fairlog-record
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: fairlog
          image: fairlog:0.1.0   # build it from the Dockerfile, and name your registry here
          args: [kube, record, --data, /data/store, --log-format, json]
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
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
