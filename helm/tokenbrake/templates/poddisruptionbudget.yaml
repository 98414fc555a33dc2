apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "tokenbrake.metadata" (dict "root" .) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tokenbrake.selector" . | nindent 6 }}
