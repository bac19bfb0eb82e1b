{{- $configMap := include "fairlog.kueueConfigMap" . | splitList "/" }}
{{- $schedules := eq .Values.mode "schedule" }}
{{- if has .Release.Namespace (list "default" "kube-system" (first $configMap)) }}
{{- fail "fairlog needs a namespace of its own, since whoever can run a pod there can use its rights; add --namespace fairlog --create-namespace" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fairlog.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, clusterqueues, localqueues, cohorts, resourceflavors, workloadpriorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces, events]
    verbs: [list, watch]
  # It names the Service of Kueue's webhooks, which leads to Kueue's ConfigMap.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [workloads.kueue.x-k8s.io]
    verbs: [get]
  # When a Job ended, if its Workload was deleted while fairlog was not watching.
  - {apiGroups: [batch], resources: [jobs], verbs: [list]}
  # The owners of Workloads, for their labels.
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get]}
  - {apiGroups: [ray.io], resources: [rayjobs, rayclusters, rayservices], verbs: [get]}
  - {apiGroups: [kubeflow.org], resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs], verbs: [get]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get]}
  - {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [get]}
  - {apiGroups: [workload.codeflare.dev], resources: [appwrappers], verbs: [get]}
  {{- range .Values.kueue.otherJobKinds }}
  - {apiGroups: [{{ quote .apiGroup }}], resources: [{{ quote .resource }}], verbs: [get]}
  {{- end }}
  {{- if $schedules }}
  # To admit and to evict.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status]
    verbs: [patch]
  # A victim's quota is free only when its pods are gone.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # For what a pod gets, or may not ask for, that its template does not show.
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Name }}
{{ include "fairlog.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-configuration
  namespace: {{ first $configMap }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ last $configMap | quote }}]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-configuration
  namespace: {{ first $configMap }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ .Release.Name }}-configuration
{{ include "fairlog.subjects" . }}
{{- if $schedules }}
---
# The Lease by which a second fairlog with another log knows not to schedule.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-lease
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
  name: {{ .Release.Name }}-lease
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ .Release.Name }}-lease
{{ include "fairlog.subjects" . }}
{{- end }}
