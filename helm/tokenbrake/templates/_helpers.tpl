{{/* Short enough for the suffixes that other names add, and for the hash on a StatefulSet's pods. */}}
{{- define "tokenbrake.name" -}}
{{- $name := ternary .Release.Name (printf "%s-tokenbrake" .Release.Name) (contains "tokenbrake" .Release.Name) }}
{{- $name | replace "." "-" | trunc 44 | trimSuffix "-" }}
{{- end }}

{{/* For resources in other namespaces, where two releases of the same name could meet. */}}
{{- define "tokenbrake.qualifiedName" -}}
{{ include "tokenbrake.name" . }}-{{ .Release.Namespace }}
{{- end }}

{{- define "tokenbrake.domain" -}}
{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "tokenbrake.host" -}}
{{ include "tokenbrake.name" . }}.{{ include "tokenbrake.domain" . }}
{{- end }}

{{- define "tokenbrake.headlessHost" -}}
{{ include "tokenbrake.name" . }}-headless.{{ include "tokenbrake.domain" . }}
{{- end }}

{{- define "tokenbrake.labels" -}}
app.kubernetes.io/name: tokenbrake
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "tokenbrake.selector" -}}
app.kubernetes.io/name: tokenbrake
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: sidecar
{{- end }}

{{- define "tokenbrake.redisSelector" -}}
app.kubernetes.io/name: tokenbrake
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: redis
{{- end }}

{{/* Takes the root context, a suffix for the name, and optionally another namespace and more labels. */}}
{{- define "tokenbrake.metadata" -}}
metadata:
  name: {{ include (ternary "tokenbrake.name" "tokenbrake.qualifiedName" (empty .namespace)) .root }}{{ .suffix | default "" }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  labels:
    {{- include "tokenbrake.labels" .root | nindent 4 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}

{{- define "tokenbrake.shadow" -}}
{{ if eq (.Values.policy.mode | default "" | toString | trim | lower) "shadow" }}true{{ end }}
{{- end }}

{{- define "tokenbrake.failOpen" -}}
{{ if or .Values.failOpen (include "tokenbrake.shadow" .) }}true{{ end }}
{{- end }}

{{- define "tokenbrake.inMesh" -}}
{{ if or .Values.istio.egress.enabled .Values.istio.gateway.enabled .Values.envoyGateway.enabled }}true{{ end }}
{{- end }}

{{- define "tokenbrake.egressNamespaces" -}}
{{ .Values.istio.egress.namespaces | default (list .Release.Namespace) | toJson }}
{{- end }}

{{/* Takes the root context, a value that is true, false or auto, and the Prometheus Operator kind that it needs. */}}
{{- define "tokenbrake.monitors" -}}
{{- $installed := .root.Capabilities.APIVersions.Has (printf "monitoring.coreos.com/v1/%s" .kind) }}
{{- if ternary $installed .value (eq (toString .value) "auto") }}true{{ end }}
{{- end }}

{{- define "tokenbrake.adminSecret" -}}
{{ .Values.admin.existingSecret | default (include "tokenbrake.name" .) }}
{{- end }}

{{- define "tokenbrake.redisPassword" -}}
valueFrom:
  secretKeyRef:
    name: {{ .Values.redis.existingSecret | default (include "tokenbrake.name" .) }}
    key: redis-password
{{- end }}
