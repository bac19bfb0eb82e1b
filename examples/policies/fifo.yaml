# First come, first served, with backfill. Weights and past usage do not count.
# `--policy fifo` applies this, and turns preemption off in every ClusterQueue.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
overtakingLimit: 0s
