# One user floods a shared ClusterQueue. A second user's jobs come an hour later, and go first.
#   fairlog simulate examples/flood.yaml --steps
steps:
  - at: 0s
    apply:
      - apiVersion: config.kueue.x-k8s.io/v1beta2
        kind: Configuration
        admissionFairSharing: {usageHalfLifeTime: 24h, usageSamplingInterval: 5m}
      - {apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: a100}}
      - apiVersion: kueue.x-k8s.io/v1beta2
        kind: ClusterQueue
        metadata: {name: shared}
        spec:
          namespaceSelector: {}
          admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}
          resourceGroups:
            - coveredResources: [nvidia.com/gpu]
              flavors: [{name: a100, resources: [{name: nvidia.com/gpu, nominalQuota: 4}]}]
      - {apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: main, namespace: heavy}, spec: {clusterQueue: shared}}
      - {apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: main, namespace: light}, spec: {clusterQueue: shared}}
    submit:
      - &heavy {name: sweep-1, namespace: heavy, queue: main, runFor: 90m, podSets: [{requests: {nvidia.com/gpu: 4}}]}
      - {<<: *heavy, name: sweep-2}
      - {<<: *heavy, name: sweep-3}
      - {<<: *heavy, name: sweep-4}
  - at: 1h
    submit:
      - &light {name: train-1, namespace: light, queue: main, runFor: 30m, podSets: [{requests: {nvidia.com/gpu: 4}}]}
      - {<<: *light, name: train-2}
  - at: 1h31m
  - at: 2h1m
  - at: 2h31m
