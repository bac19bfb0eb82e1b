# Fair sharing that remembers.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
fairSharing:
  strategy: HistoricalBorrowing
  historicalBorrowing:
    borrowingHalfLifeTime: 24h
    borrowingSamplingInterval: 5m
