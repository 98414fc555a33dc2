{{- if include "tokenbrake.monitors" (dict "root" . "value" .Values.monitoring.prometheusRule "kind" "PrometheusRule") -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "tokenbrake.metadata" (dict "root" . "labels" .Values.monitoring.labels) }}
spec: {{- .Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
