# Like Slurm's usual set-up: whoever has used least lately goes first, short jobs are backfilled, and nobody is preempted.
# `--policy slurm` applies this, turns preemption off in every ClusterQueue, and orders each one's LocalQueues by usage.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
fairSharing:
  strategy: HistoricalBorrowing
  historicalBorrowing:
    borrowingHalfLifeTime: 168h # the default of Slurm's PriorityDecayHalfLife
    presentWeight: 0.001 # Slurm counts only past usage
admissionFairSharing:
  usageHalfLifeTime: 168h
  usageSamplingInterval: 5m
overtakingLimit: 0s
