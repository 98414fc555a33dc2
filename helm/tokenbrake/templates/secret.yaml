{{- $name := include "tokenbrake.name" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict -}}
apiVersion: v1
kind: Secret
{{ include "tokenbrake.metadata" (dict "root" .) }}
data:
  # An outside Redis's URL may hold its password.
  redis-url: {{ .Values.redis.url | default (printf "redis://%s-redis.%s:6379" $name (include "tokenbrake.domain" .)) | b64enc | quote }}
  {{- if not (or .Values.redis.url .Values.redis.existingSecret) }}
  redis-password: {{ get $kept "redis-password" | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
  {{- if not .Values.admin.existingSecret }}
  admin-token: {{ get $kept "admin-token" | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
