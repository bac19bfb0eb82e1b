# Kueue's fair sharing: only what a queue borrows now counts.
# `--policy borrowing` applies this, and lets every ClusterQueue preempt in its cohort.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
fairSharing:
  strategy: Borrowing
