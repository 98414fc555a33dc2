{{- if and .Values.istio.egress.enabled (not (include "tokenbrake.shadow" .)) }}
{{- $nowhere := printf "direct-tls-blocked.%s.%s.invalid" (include "tokenbrake.name" .) .Release.Namespace }}
{{- range $namespace := include "tokenbrake.egressNamespaces" . | fromJsonArray }}
---
# A sidecar cannot see into a caller's own TLS, so such connections go to this service, which has no endpoints.
apiVersion: networking.istio.io/v1
kind: ServiceEntry
{{ include "tokenbrake.metadata" (dict "root" $ "namespace" $namespace "suffix" "-block") }}
spec:
  hosts: [{{ $nowhere }}]
  exportTo: ["."]
  location: MESH_EXTERNAL
  resolution: STATIC
  ports:
    - {name: tls, number: 443, protocol: TLS}
{{- /* Istio builds a rule's filter chain once for each of its hosts, so a shared rule would conflict with itself. */}}
{{- range $.Values.istio.egress.hosts }}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
{{ include "tokenbrake.metadata" (dict "root" $ "namespace" $namespace "suffix" (printf "-block-%s" .)) }}
spec:
  hosts: [{{ quote . }}]
  exportTo: ["."]
  tls:
    - match:
        - port: 443
          sniHosts: [{{ quote . }}]
          {{- with $.Values.istio.egress.workloadLabels }}
          sourceLabels: {{ toJson . }}
          {{- end }}
      route:
        - destination:
            host: {{ $nowhere }}
            port: {number: 443}
{{- end }}
{{- end }}
{{- end }}
