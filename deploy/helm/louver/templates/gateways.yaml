{{- $scheme := ternary "HTTP" "HTTPS" .Values.tlsInFront }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "louver.labels" . | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "louver.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "louver.labels" . | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      {{- include "louver.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: 40
      containers:
        - {{- include "louver.container" . | nindent 10 }}
          args:
            - serve
            - --http=0.0.0.0:8400
            - --sql=0.0.0.0:6543
            - --workers={{ .Values.workers }}
            {{- if .Values.tlsInFront }}
            - --tls-in-front
            {{- else }}
            - --tls-cert=/etc/louver-tls/tls.crt
            - --tls-key=/etc/louver-tls/tls.key
            {{- end }}
          ports:
            - {name: http, containerPort: 8400}
            - {name: sql, containerPort: 6543}
          startupProbe:
            httpGet: {path: /livez, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          # One store that is down must not take every gateway out of service.
          readinessProbe:
            httpGet: {path: "/readyz?only=state", port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: home, mountPath: /var/lib/louver}
            - {name: scratch, mountPath: /tmp}
            - {name: policy, mountPath: /etc/louver, readOnly: true}
            {{- if not .Values.tlsInFront }}
            - {name: tls, mountPath: /etc/louver-tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: scratch, emptyDir: {}}
        - name: policy
          configMap: {name: {{ .Values.policyConfigMap | default .Release.Name | quote }}}
        {{- if not .Values.tlsInFront }}
        - name: tls
          secret:
            secretName: {{ required "tlsSecret must name a Secret, unless tlsInFront is set" .Values.tlsSecret | quote }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size | quote }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "louver.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "louver.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 8400, targetPort: http}
    - {name: sql, port: 6543, targetPort: sql}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "louver.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "louver.labels" . | nindent 6 }}
