# A Job for `fairlog kube schedule`, in the queues of cluster.yaml. The namespace must exist.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: main
spec:
  suspend: true
  parallelism: 2
  podReplacementPolicy: Failed
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: busybox
          command: [sleep, "60"]
          resources:
            limits: {nvidia.com/gpu: 1}
