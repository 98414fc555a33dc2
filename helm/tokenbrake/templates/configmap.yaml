apiVersion: v1
kind: ConfigMap
{{ include "tokenbrake.metadata" (dict "root" .) }}
data:
  policy.yaml: | {{- toYaml .Values.policy | nindent 4 }}
