{{- define "fairlog.labels" -}}
app.kubernetes.io/name: fairlog
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "fairlog.metadata" -}}
name: {{ .Release.Name }}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "fairlog.labels" . | nindent 2 }}
{{- end }}

{{- define "fairlog.scheme" -}}
{{ ternary "http" "https" .Values.tls.terminatedByProxy }}
{{- end }}

{{- define "fairlog.host" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "fairlog.tlsSecret" -}}
{{ .Values.tls.secretName | default (printf "%s-tls" .Release.Name) }}
{{- end }}

{{/* NAMESPACE/NAME of Kueue's ConfigMap. The daemon finds it by the same rule, so it gets the one that it may read. */}}
{{- define "fairlog.kueueConfigMap" -}}
{{- if .Values.kueue.configMap }}
{{- .Values.kueue.configMap }}
{{- else }}
{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "workloads.kueue.x-k8s.io" }}
{{- $usual := dict "namespace" "kueue-system" "name" "kueue-webhook-service" }}
{{- $service := dig "spec" "conversion" "webhook" "clientConfig" "service" $usual $crd }}
{{- $service.namespace }}/{{ trimSuffix "-webhook-service" $service.name }}-manager-config
{{- end }}
{{- end }}

{{- define "fairlog.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}
    namespace: {{ .Release.Namespace }}
{{- end }}
