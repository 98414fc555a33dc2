apiVersion: v1
kind: Service
{{ include "tokenbrake.metadata" (dict "root" . "labels" (dict "app.kubernetes.io/component" "sidecar")) }}
spec:
  selector: {{- include "tokenbrake.selector" . | nindent 4 }}
  ports:
    {{- if .Values.samePod.enabled }}
    - {name: http, port: 8080, appProtocol: http}
    {{- else }}
    - {name: grpc, port: 9002, appProtocol: grpc}
    {{- end }}
    - {name: http-admin, port: 9090, appProtocol: http}
