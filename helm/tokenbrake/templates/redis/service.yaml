{{- if not .Values.redis.url -}}
apiVersion: v1
kind: Service
{{ include "tokenbrake.metadata" (dict "root" . "suffix" "-redis") }}
spec:
  selector: {{- include "tokenbrake.redisSelector" . | nindent 4 }}
  ports:
    - {name: tcp-redis, port: 6379, appProtocol: tcp}
{{- end }}
