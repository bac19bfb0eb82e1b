{{- $tls := not .Values.tls.terminatedByProxy }}
{{- $scheme := include "fairlog.scheme" . }}
# Only the arguments depend on the mode, so a change of mode keeps the volume.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "fairlog.metadata" . | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ .Release.Name }}
  # With the default policy, an upgrade cannot replace a pod that never became ready.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "fairlog.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "fairlog.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      # Kubernetes would otherwise add variables that begin with FAIRLOG_.
      enableServiceLinks: false
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: fairlog
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          args:
            - kube
            - {{ .Values.mode }}
            - --data=/data/store
            - --listen={{ .Values.listenAddress }}:7420
            - --log-format=json
            {{- if $tls }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- else }}
            - --allow-plain-http
            {{- end }}
            {{- with .Values.kueue.configMap }}
            - --config-map={{ . }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            # With these, `kubectl exec` can run fairlog's commands without flags.
            - {name: HOME, value: /tmp}
            - {name: FAIRLOG_SERVER, value: "{{ $scheme }}://localhost:7420"}
            {{- if $tls }}
            - {name: FAIRLOG_CA_FILE, value: /tls/ca.crt}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: api, containerPort: 7420}
          # The daemon may read its whole log before it answers, so it gets an hour.
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ upper $scheme | quote }}}
            periodSeconds: 2
            failureThreshold: 1800
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ upper $scheme | quote }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ upper $scheme | quote }}}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            {{- if $tls }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if $tls }}
        - name: tls
          secret:
            secretName: {{ include "fairlog.tlsSecret" . }}
        {{- end }}
        {{- with .Values.storage.existingClaim }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ . }}
        {{- end }}
  {{- if not .Values.storage.existingClaim }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size }}
  {{- end }}
