{{- with .Values.envoyGateway }}
{{- if and .enabled .clientTrafficPolicy -}}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
{{ include "tokenbrake.metadata" (dict "root" $ "namespace" .gateway.namespace) }}
spec:
  targetRefs:
    - group: gateway.networking.k8s.io
      kind: Gateway
      name: {{ required "envoyGateway.gateway.name is required" .gateway.name | quote }}
  # At the defaults, a request over 32 KiB gets a 413.
  connection: {bufferLimit: 64Mi}
  http2: {initialStreamWindowSize: 64Mi, initialConnectionWindowSize: 128Mi}
  timeout:
    http: {streamIdleTimeout: 3600s}
{{- end }}
{{- end }}
