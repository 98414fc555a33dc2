{{- if .Values.networkPolicy.enabled }}
{{- $namespaces := list .Release.Namespace }}
{{- if .Values.istio.egress.enabled }}{{ $namespaces = concat $namespaces .Values.istio.egress.namespaces }}{{ end }}
{{- if .Values.istio.gateway.enabled }}{{ $namespaces = append $namespaces .Values.istio.gateway.namespace }}{{ end }}
{{- if .Values.envoyGateway.enabled }}{{ $namespaces = append $namespaces .Values.envoyGateway.proxyNamespace }}{{ end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "tokenbrake.metadata" (dict "root" .) }}
spec:
  podSelector:
    matchLabels: {{- include "tokenbrake.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- if not .Values.samePod.enabled }}
    # Whoever reaches this port can write to the ledger.
    - ports: [{port: 9002}]
      from:
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ uniq $namespaces | toJson }}}
        {{- with .Values.networkPolicy.proxies }}{{ toYaml . | nindent 8 }}{{ end }}
    {{- end }}
    - ports: [{port: 9090}{{ if .Values.samePod.enabled }}, {port: 8080}{{ end }}]
      from:
        - podSelector: {}
        {{- with .Values.networkPolicy.clients }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
