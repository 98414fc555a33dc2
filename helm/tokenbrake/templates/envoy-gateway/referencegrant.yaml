{{- $routes := .Values.envoyGateway.routes.namespace | default .Release.Namespace }}
{{- if and .Values.envoyGateway.enabled (ne $routes .Release.Namespace) -}}
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
{{ include "tokenbrake.metadata" (dict "root" .) }}
spec:
  from:
    - {group: gateway.envoyproxy.io, kind: EnvoyExtensionPolicy, namespace: {{ quote $routes }}}
  to:
    - {group: "", kind: Service, name: {{ include "tokenbrake.name" . }}}
{{- end }}
