# Two teams own 4 GPUs each. Vision borrows speech's, and gives them back when speech needs them.
#   fairlog simulate examples/scenario.yaml --steps
steps:
  - at: 0s
    apply:
      - {apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration, fairSharing: {}}
      - {apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: a100}}
      - apiVersion: kueue.x-k8s.io/v1beta2
        kind: ClusterQueue
        metadata: {name: vision}
        spec: &team
          cohortName: lab
          namespaceSelector: {}
          preemption: {reclaimWithinCohort: Any}
          resourceGroups:
            - coveredResources: [nvidia.com/gpu]
              flavors: [{name: a100, resources: [{name: nvidia.com/gpu, nominalQuota: 4}]}]
      - {apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: speech}, spec: *team}
      - {apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: main, namespace: vision}, spec: {clusterQueue: vision}}
      - {apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: main, namespace: speech}, spec: {clusterQueue: speech}}
  - at: 1m
    submit:
      - {name: sweep, namespace: vision, queue: main, runFor: 3h, gracePeriod: 30s, podSets: [{count: 8, requests: {nvidia.com/gpu: 1}}]}
  - at: 1h
    submit:
      - {name: train, namespace: speech, queue: main, runFor: 1h, podSets: [{count: 1, requests: {nvidia.com/gpu: 4}}]}
  - at: 1h1m # only looks: the sweep has stopped, and the training runs
