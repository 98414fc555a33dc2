{{- with .Values.istio.gateway }}
{{- if .enabled }}
{{- if not .virtualHosts }}{{ fail "istio.gateway.virtualHosts is required, such as [llm.example.com:443]" }}{{ end -}}
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
{{ include "tokenbrake.metadata" (dict "root" $ "namespace" .namespace "suffix" "-gateway") }}
  annotations:
    # Istio can be set to give a gateway only the clusters that its routes name, and no route names ours.
    envoyfilter.istio.io/referenced-services: {{ $.Release.Namespace }}/{{ include "tokenbrake.host" $ }}
spec:
  workloadSelector:
    labels: {{- .workloadLabels | default (dict "istio" "ingressgateway") | toYaml | nindent 6 }}
  configPatches:
    {{- include "tokenbrake.istioPatches" (dict "root" $ "context" "GATEWAY" "virtualHosts" .virtualHosts) | nindent 4 }}
{{- end }}
{{- end }}
