# Running pods keep their old policy when a new one is wrong, so an upgrade alone would not show the mistake.
apiVersion: v1
kind: Pod
{{ include "tokenbrake.metadata" (dict "root" . "suffix" "-check") }}
  annotations: {{- include "tokenbrake.testHook" . | nindent 4 }}
spec:
  restartPolicy: Never
  {{- include "tokenbrake.podDefaults" . | nindent 2 }}
  containers:
    - name: check
      {{- include "tokenbrake.container" . | nindent 6 }}
      args: [check, /etc/tokenbrake/policy.yaml]
      {{- with .Values.extraEnv }}
      env: {{- toYaml . | nindent 8 }}
      {{- end }}
      volumeMounts:
        - {name: policy, mountPath: /etc/tokenbrake, readOnly: true}
  volumes:
    - name: policy
      configMap: {name: {{ include "tokenbrake.name" . }}}
