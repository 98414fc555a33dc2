{{- if include "tokenbrake.monitors" (dict "root" . "value" .Values.monitoring.serviceMonitor "kind" "ServiceMonitor") -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "tokenbrake.metadata" (dict "root" . "labels" .Values.monitoring.labels) }}
spec:
  selector:
    matchLabels: {{- include "tokenbrake.selector" . | nindent 6 }}
  jobLabel: app.kubernetes.io/name
  endpoints:
    - {port: http-admin, path: /metrics}
{{- end }}
