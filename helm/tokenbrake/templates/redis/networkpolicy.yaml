{{- if and .Values.networkPolicy.enabled (not .Values.redis.url) -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "tokenbrake.metadata" (dict "root" . "suffix" "-redis") }}
spec:
  podSelector:
    matchLabels: {{- include "tokenbrake.redisSelector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 6379}]
      from:
        - podSelector:
            matchLabels: {{- include "tokenbrake.selector" . | nindent 14 }}
{{- end }}
