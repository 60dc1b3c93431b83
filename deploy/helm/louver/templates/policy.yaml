{{- if not .Values.policyConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "louver.labels" . | nindent 4 }}
data:
  louver.yaml: {{ required "give the policy with --set-file policy=louver.yaml" .Values.policy | toJson }}
{{- end }}
