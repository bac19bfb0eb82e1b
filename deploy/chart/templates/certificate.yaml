{{- if and .Values.tls.terminatedByProxy .Values.tls.secretName }}
{{- fail "tls.secretName and tls.terminatedByProxy are both set; remove one" }}
{{- end }}
{{- if not (or .Values.tls.terminatedByProxy .Values.tls.secretName) }}
{{- $name := include "fairlog.tlsSecret" . }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
data:
  {{- /* Clients trust the present certificate, so an upgrade keeps it. */}}
  {{- with (lookup "v1" "Secret" .Release.Namespace $name).data }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- $host := include "fairlog.host" . }}
  {{- $authority := genCA "fairlog" 3650 }}
  {{- $certificate := genSignedCert $host (list "127.0.0.1") (list $host "localhost") 3650 $authority }}
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
  {{- end }}
{{- end }}
