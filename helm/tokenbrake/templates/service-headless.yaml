{{- if not .Values.samePod.enabled -}}
# For a plain Envoy. Through a cluster IP, its one HTTP/2 connection would bring every call to the same replica.
apiVersion: v1
kind: Service
{{ include "tokenbrake.metadata" (dict "root" . "suffix" "-headless") }}
spec:
  clusterIP: None
  selector: {{- include "tokenbrake.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 9002, appProtocol: grpc}
{{- end }}
