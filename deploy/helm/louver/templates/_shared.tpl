{{- define "louver.labels" -}}
app.kubernetes.io/name: louver
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "louver.pod" -}}
automountServiceAccountToken: false
# A service named louver would otherwise set variables that begin with LOUVER_.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "louver.container" -}}
name: louver
image: {{ required "image must name the image that you built from deploy/Dockerfile" .Values.image | quote }}
envFrom:
  - secretRef: {name: {{ required "secret must name a Secret" .Values.secret | quote }}}
# Named one by one, so that no pod starts with a state or a master key of its own.
env:
  {{- range list "LOUVER_STATE" "LOUVER_MASTER_KEY" }}
  - name: {{ . }}
    valueFrom:
      secretKeyRef: {name: {{ $.Values.secret | quote }}, key: {{ . }}}
  {{- end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
