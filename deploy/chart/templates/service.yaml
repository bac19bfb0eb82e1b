apiVersion: v1
kind: Service
metadata:
  {{- include "fairlog.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "fairlog.labels" . | nindent 4 }}
  ports:
    - name: api
      port: 7420
      targetPort: api
      appProtocol: {{ include "fairlog.scheme" . }}
