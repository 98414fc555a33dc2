{{- if .Values.istio.egress.enabled }}
{{- range include "tokenbrake.egressNamespaces" . | fromJsonArray }}
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
{{ include "tokenbrake.metadata" (dict "root" $ "namespace" .) }}
spec:
  hosts: {{ toJson $.Values.istio.egress.hosts }}
  exportTo: ["."]
  location: MESH_EXTERNAL
  resolution: DNS
  ports:
    - {name: http, number: 80, targetPort: 443, protocol: HTTP}
    - {name: tls, number: 443, protocol: TLS}
{{- end }}
{{- end }}
