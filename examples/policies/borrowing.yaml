# Kueue's fair sharing: only what a queue borrows now counts.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
fairSharing:
  strategy: Borrowing
