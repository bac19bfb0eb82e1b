# All that `fairlog kube record` needs. It can change nothing, and it reads one ConfigMap and no Secret.
apiVersion: v1
kind: Namespace
metadata:
  name: fairlog
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fairlog-record
  namespace: fairlog
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairlog-record
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, clusterqueues, localqueues, cohorts, resourceflavors, workloadpriorityclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fairlog-record
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fairlog-record}
subjects:
  - {kind: ServiceAccount, name: fairlog-record, namespace: fairlog}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fairlog-record
  namespace: kueue-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fairlog-record
  namespace: kueue-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fairlog-record}
subjects:
  - {kind: ServiceAccount, name: fairlog-record, namespace: fairlog}
