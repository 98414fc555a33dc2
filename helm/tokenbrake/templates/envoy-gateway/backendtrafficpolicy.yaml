{{- if and .Values.envoyGateway.enabled .Values.envoyGateway.backendTrafficPolicy -}}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
{{ include "tokenbrake.metadata" (dict "root" . "namespace" .Values.envoyGateway.routes.namespace) }}
spec:
  {{- include "tokenbrake.routeTargets" . | nindent 2 }}
  {{- include "tokenbrake.circuitBreaker" . | nindent 2 }}
  # The default of 15 s covers the whole reply, streamed or not.
  timeout:
    http: {requestTimeout: 0s}
{{- end }}
