{{- define "tokenbrake.podDefaults" -}}
automountServiceAccountToken: false
# Kubernetes would set TOKENBRAKE_REDIS_PORT and the like, from the names of the Services.
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "tokenbrake.restricted" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* What every container of the tokenbrake image has. */}}
{{- define "tokenbrake.container" -}}
{{- $repository := required "image.repository is required: build and push the image as docs/install.md shows" .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{ include "tokenbrake.restricted" . }}
{{- end }}

{{/*
Two init containers: one writes a gateway's config, and the other is the Envoy that runs it until the pod's
main container has ended. Takes the root context and the options of `tokenbrake envoy-config`.
*/}}
{{- define "tokenbrake.envoyContainers" -}}
{{- $env := .root.Values.extraEnv }}
{{- $names := list }}
{{- range $env }}{{ $names = append $names .name }}{{ end }}
{{- if not (has "SSL_CERT_FILE" $names) }}
{{- /* Both images keep their certificate authorities here. */}}
{{- $env = append $env (dict "name" "SSL_CERT_FILE" "value" "/etc/ssl/certs/ca-certificates.crt") }}
{{- end }}
{{- $mounts := prepend .root.Values.extraVolumeMounts (dict "name" "run" "mountPath" "/run/tokenbrake") -}}
- name: envoy-config
  {{- include "tokenbrake.container" .root | nindent 2 }}
  args: {{ concat (list "envoy-config" "--output=/run/tokenbrake/envoy.yaml") .options | toJson }}
  env: {{- toYaml $env | nindent 4 }}
  volumeMounts: {{- toYaml $mounts | nindent 4 }}
- name: envoy
  image: {{ .root.Values.samePod.image | quote }}
  restartPolicy: Always
  args: [--config-path, /run/tokenbrake/envoy.yaml, --concurrency, "1", --disable-hot-restart, --log-level, warn]
  ports:
    - {name: http, containerPort: 8080}
  startupProbe:
    tcpSocket: {port: 8080}
    periodSeconds: 1
    failureThreshold: 60
  readinessProbe:
    tcpSocket: {port: 8080}
  resources: {{- toYaml .root.Values.samePod.resources | nindent 4 }}
  {{- include "tokenbrake.restricted" . | nindent 2 }}
  volumeMounts: {{- toYaml $mounts | nindent 4 }}
{{- end }}
