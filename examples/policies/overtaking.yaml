# No preemption. Once the first job in a queue's line has waited for an hour, room is held for it.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
overtakingLimit: 1h
