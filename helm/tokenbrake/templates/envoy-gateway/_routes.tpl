{{- define "tokenbrake.routeTargets" -}}
{{- if not .Values.envoyGateway.routes.names }}{{ fail "envoyGateway.routes.names is required: the HTTPRoutes that carry LLM calls" }}{{ end -}}
targetRefs:
  {{- range .Values.envoyGateway.routes.names }}
  - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: {{ quote . }}}
  {{- end }}
{{- end }}

{{/* Each call holds a request open for as long as its reply lasts, and the default allows 1,024. */}}
{{- define "tokenbrake.circuitBreaker" -}}
circuitBreaker: {maxConnections: 100000, maxPendingRequests: 100000, maxParallelRequests: 100000}
{{- end }}
