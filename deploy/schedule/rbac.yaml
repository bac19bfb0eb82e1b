# All that `fairlog kube schedule` needs. It can change Jobs and add Events, and it reads no Secret or ConfigMap.
apiVersion: v1
kind: Namespace
metadata:
  name: fairlog
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fairlog-schedule
  namespace: fairlog
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairlog-schedule
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, patch]
  # To clear startTime, without which a template cannot be restored.
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, localqueues, cohorts, resourceflavors, workloadpriorityclasses]
    verbs: [list, watch]
  # For namespaceSelector, and for what a pod gets that its template does not show.
  - apiGroups: [""]
    resources: [namespaces, limitranges]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  # To notice a running Kueue.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [c1f6bfd2.kueue.x-k8s.io]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fairlog-schedule
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fairlog-schedule}
subjects:
  - {kind: ServiceAccount, name: fairlog-schedule, namespace: fairlog}
---
# Its own Lease, by which a second fairlog with another log knows to keep off.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fairlog-schedule
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [fairlog-schedule]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fairlog-schedule
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fairlog-schedule}
subjects:
  - {kind: ServiceAccount, name: fairlog-schedule, namespace: fairlog}
