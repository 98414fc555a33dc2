{{/* The doctor's container. Takes the root context and its arguments. */}}
{{- define "tokenbrake.doctor" -}}
- name: doctor
  {{- include "tokenbrake.container" .root | nindent 2 }}
  args: {{ prepend .args "doctor" | toJson }}
{{- end }}

{{- define "tokenbrake.testHook" -}}
helm.sh/hook: test
helm.sh/hook-delete-policy: before-hook-creation
# If Istio injects this pod, its proxy must end with the test.
sidecar.istio.io/nativeSidecar: "true"
{{- end }}
