{{- if and .Values.istio.egress.enabled (not (include "tokenbrake.shadow" .)) }}
{{- $nowhere := printf "direct-tls-blocked.%s.%s.invalid" (include "tokenbrake.name" .) .Release.Namespace }}
{{- range include "tokenbrake.egressNamespaces" . | fromJsonArray }}
---
# A sidecar cannot see into a caller's own TLS, so such connections go to a service with no endpoints.
apiVersion: networking.istio.io/v1
kind: VirtualService
{{ include "tokenbrake.metadata" (dict "root" $ "namespace" . "suffix" "-block") }}
spec:
  hosts: {{ toJson $.Values.istio.egress.hosts }}
  exportTo: ["."]
  tls:
    - match:
        - port: 443
          sniHosts: {{ toJson $.Values.istio.egress.hosts }}
          {{- with $.Values.istio.egress.workloadLabels }}
          sourceLabels: {{ toJson . }}
          {{- end }}
      route:
        - destination:
            host: {{ $nowhere }}
            port: {number: 443}
---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
{{ include "tokenbrake.metadata" (dict "root" $ "namespace" . "suffix" "-block") }}
spec:
  hosts: [{{ $nowhere }}]
  exportTo: ["."]
  location: MESH_EXTERNAL
  resolution: STATIC
  ports:
    - {name: tls, number: 443, protocol: TLS}
{{- end }}
{{- end }}
