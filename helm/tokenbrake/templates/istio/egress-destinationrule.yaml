{{- if .Values.istio.egress.enabled }}
{{- range $namespace := include "tokenbrake.egressNamespaces" . | fromJsonArray }}
{{- range $.Values.istio.egress.hosts }}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
{{ include "tokenbrake.metadata" (dict "root" $ "namespace" $namespace "suffix" (printf "-%s" .)) }}
spec:
  host: {{ quote . }}
  exportTo: ["."]
  trafficPolicy:
    portLevelSettings:
      - port: {number: 80}
        tls:
          mode: SIMPLE
          sni: {{ quote . }}
          subjectAltNames: [{{ quote . }}]
{{- end }}
{{- end }}
{{- end }}
