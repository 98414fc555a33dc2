{{- if .Values.envoyGateway.enabled -}}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
{{ include "tokenbrake.metadata" (dict "root" . "namespace" .Values.envoyGateway.routes.namespace) }}
spec:
  {{- include "tokenbrake.routeTargets" . | nindent 2 }}
  extProc:
    - backendRefs:
        - {name: {{ include "tokenbrake.name" . }}, namespace: {{ .Release.Namespace | quote }}, port: 9002}
      backendSettings:
        {{- include "tokenbrake.circuitBreaker" . | nindent 8 }}
        # The defaults of 32 and 64 KiB would send a long conversation in many round trips.
        connection: {bufferLimit: 16Mi}
        http2: {initialStreamWindowSize: 16Mi, initialConnectionWindowSize: 64Mi}
      failOpen: {{ not (empty (include "tokenbrake.failOpen" .)) }}
      messageTimeout: 30s
      processingMode:
        allowModeOverride: true
        request:
          body: Buffered
          attributes: [source.address, connection.uri_san_peer_certificate]
        response:
          body: Streamed
      metadata:
        accessibleNamespaces: [envoy.filters.http.jwt_authn]
{{- end }}
