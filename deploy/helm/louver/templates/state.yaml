{{- if .Values.createState }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-create-state
  annotations:
    helm.sh/hook: pre-install
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    spec:
      {{- include "louver.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{- include "louver.container" . | nindent 10 }}
          args: [state, create]
          volumeMounts:
            - {name: home, mountPath: /var/lib/louver}
      volumes:
        - {name: home, emptyDir: {}}
{{- end }}
