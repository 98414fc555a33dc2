{{- $args := .Values.test.urls }}
{{- if and (not $args) (or .Values.istio.gateway.enabled .Values.envoyGateway.enabled) }}
{{- fail "test.urls is required with a gateway: the base URL that callers use, for `helm test` to probe" }}
{{- end }}
{{- if .Values.samePod.enabled }}{{ $args = append $args (printf "http://%s:8080" (include "tokenbrake.host" .)) }}{{ end }}
{{- /* With no proxy to probe, the test brings its own Envoy, which proves the sidecar and Redis. */}}
{{- $ownEnvoy := and (not $args) (not .Values.istio.egress.enabled) }}
{{- if $ownEnvoy }}{{ $args = list "http://127.0.0.1:8080" }}{{ end }}
{{- if $args }}
{{- range .Values.test.headers }}{{ $args = append $args (printf "--header=%s" .) }}{{ end -}}
apiVersion: v1
kind: Pod
{{ include "tokenbrake.metadata" (dict "root" . "suffix" "-doctor") }}
  annotations: {{- include "tokenbrake.testHook" . | nindent 4 }}
spec:
  restartPolicy: Never
  {{- include "tokenbrake.podDefaults" . | nindent 2 }}
  {{- if $ownEnvoy }}
  {{- $options := list "--gateway=0.0.0.0:8080" (printf "--sidecar=%s:9002" (include "tokenbrake.headlessHost" .)) }}
  initContainers: {{- include "tokenbrake.envoyContainers" (dict "root" . "options" $options) | nindent 4 }}
  volumes:
    - {name: run, emptyDir: {}}
    {{- with .Values.extraVolumes }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- end }}
  containers: {{- include "tokenbrake.doctor" (dict "root" . "args" $args) | nindent 4 }}
{{- end }}
