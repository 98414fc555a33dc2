{{- if .Values.istio.egress.enabled }}
{{- $args := list }}
{{- range .Values.istio.egress.hosts }}
{{- $args = append $args (printf "http://%s" .) }}
{{- if not (include "tokenbrake.shadow" $) }}{{ $args = append $args (printf "--blocked=https://%s" .) }}{{ end }}
{{- end }}
{{- range include "tokenbrake.egressNamespaces" . | fromJsonArray }}
---
# Runs as one of the callers: in their namespace, with their labels and an Istio sidecar.
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "tokenbrake.qualifiedName" $ }}-doctor-{{ . }}
  namespace: {{ quote . }}
  labels: {{- merge (dict "sidecar.istio.io/inject" "true") $.Values.istio.egress.workloadLabels | toYaml | nindent 4 }}
  annotations: {{- include "tokenbrake.testHook" $ | nindent 4 }}
spec:
  restartPolicy: Never
  # Nothing sets this condition, so the callers' own Services never send traffic here.
  readinessGates:
    - conditionType: tokenbrake/never
  {{- include "tokenbrake.podDefaults" $ | nindent 2 }}
  containers: {{- include "tokenbrake.doctor" (dict "root" $ "args" $args) | nindent 4 }}
{{- end }}
{{- end }}
