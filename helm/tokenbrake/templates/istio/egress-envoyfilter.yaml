{{- if .Values.istio.egress.enabled }}
{{- $virtualHosts := list }}
{{- range .Values.istio.egress.hosts }}{{ $virtualHosts = append $virtualHosts (printf "%s:80" .) }}{{ end }}
{{- range include "tokenbrake.egressNamespaces" . | fromJsonArray }}
---
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
{{ include "tokenbrake.metadata" (dict "root" $ "namespace" . "suffix" "-egress") }}
spec:
  {{- with $.Values.istio.egress.workloadLabels }}
  workloadSelector:
    labels: {{- toYaml . | nindent 6 }}
  {{- end }}
  configPatches:
    {{- include "tokenbrake.istioPatches" (dict "root" $ "context" "SIDECAR_OUTBOUND" "port" 80 "virtualHosts" $virtualHosts) | nindent 4 }}
{{- end }}
{{- end }}
