# Fair sharing that remembers.
# `--policy historical` applies this, and lets every ClusterQueue preempt in its cohort.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
fairSharing:
  strategy: HistoricalBorrowing
  historicalBorrowing:
    borrowingHalfLifeTime: 24h
    borrowingSamplingInterval: 5m
