{{- with .Values.monitoring.tokenSecret }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $.Release.Name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ toJson $.Values.monitoring.labels }}
spec:
  selector:
    matchLabels:
      {{- include "fairlog.labels" $ | nindent 6 }}
  endpoints:
    - port: api
      path: /metrics
      scheme: {{ include "fairlog.scheme" $ }}
      authorization:
        credentials: {name: {{ quote . }}, key: token}
      {{- if not $.Values.tls.terminatedByProxy }}
      tlsConfig:
        serverName: {{ include "fairlog.host" $ }}
        ca:
          secret: {name: {{ include "fairlog.tlsSecret" $ | quote }}, key: ca.crt}
      {{- end }}
      # The alert FairlogDown needs an instance that stays the same when the pod gets another address.
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}
{{- end }}
{{- with .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $.Release.Name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ toJson $.Values.monitoring.labels }}
spec:
  {{- . | nindent 2 }}
{{- end }}
