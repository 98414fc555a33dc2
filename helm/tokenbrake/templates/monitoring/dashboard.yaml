{{- if .Values.monitoring.dashboard -}}
apiVersion: v1
kind: ConfigMap
{{ include "tokenbrake.metadata" (dict "root" . "suffix" "-dashboard" "labels" (dict "grafana_dashboard" "1")) }}
data:
  tokenbrake.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
