# A Job for a cluster that runs Kueue. It needs the namespace `vision`, with a LocalQueue `main`.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: vision
  labels:
    kueue.x-k8s.io/queue-name: main
spec:
  parallelism: 2
  template:
    metadata:
      annotations:
        fairlog.dev/checkpoint-interval: 30m
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: busybox
          command: [sleep, "60"]
          resources:
            limits: {nvidia.com/gpu: 1}
