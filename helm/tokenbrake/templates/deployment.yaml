{{- if and .Values.samePod.enabled (include "tokenbrake.inMesh" .) }}
{{- fail "samePod puts the sidecar on a Unix socket that no other proxy can reach: use it without the other attachments" }}
{{- end -}}
{{- $socket := "unix:/run/tokenbrake/sidecar" -}}
apiVersion: apps/v1
kind: Deployment
{{ include "tokenbrake.metadata" (dict "root" .) }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "tokenbrake.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "tokenbrake.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $annotations := dict "checksum/redis-url" (sha256sum .Values.redis.url) }}
      {{- /* If Istio injects this pod, its proxy must wait for the open streams too. */}}
      {{- $_ := set $annotations "proxy.istio.io/config" `{"proxyMetadata": {"EXIT_ON_ZERO_ACTIVE_CONNECTIONS": "true"}}` }}
      annotations: {{- mergeOverwrite $annotations .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "tokenbrake.podDefaults" . | nindent 6 }}
      # The pause before the stop, the drain, and time to settle what the drain cuts off.
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 30 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tokenbrake.selector" . | nindent 14 }}
      {{- if .Values.samePod.enabled }}
      {{- $options := list "--gateway=0.0.0.0:8080" (printf "--sidecar=%s" $socket) }}
      {{- with .Values.samePod.upstream }}{{ $options = append $options (printf "--upstream=%s" .) }}{{ end }}
      {{- if include "tokenbrake.failOpen" . }}{{ $options = append $options "--fail-open" }}{{ end }}
      initContainers:
        {{- include "tokenbrake.envoyContainers" (dict "root" . "options" $options) | nindent 8 }}
      {{- end }}
      containers:
        - name: tokenbrake
          {{- include "tokenbrake.container" . | nindent 10 }}
          args:
            - serve
            - --config=/etc/tokenbrake/policy.yaml
            - --listen={{ ternary $socket "0.0.0.0:9002" .Values.samePod.enabled }}
            - --admin=0.0.0.0:9090
            - --drain-timeout={{ .Values.drainSeconds }}
            {{- with .Values.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          env:
            - name: TOKENBRAKE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "tokenbrake.adminSecret" . }}, key: admin-token, optional: true}
            - name: TOKENBRAKE_ADMIN_TOKENS
              valueFrom:
                secretKeyRef: {name: {{ include "tokenbrake.adminSecret" . }}, key: admin-tokens, optional: true}
            - name: TOKENBRAKE_REDIS_URL
              valueFrom:
                secretKeyRef: {name: {{ include "tokenbrake.name" . }}, key: redis-url}
            {{- if or .Values.redis.existingSecret (not .Values.redis.url) }}
            - name: TOKENBRAKE_REDIS_PASSWORD
              {{- include "tokenbrake.redisPassword" . | nindent 14 }}
            {{- end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            {{- if not .Values.samePod.enabled }}
            - {name: grpc, containerPort: 9002}
            {{- end }}
            - {name: http-admin, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: http-admin}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http-admin}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http-admin}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Proxies learn that the pod is going a few seconds after it does.
            preStop:
              exec: {command: [sleep, "10"]}
          volumeMounts:
            - {name: policy, mountPath: /etc/tokenbrake, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.samePod.enabled }}
            - {name: run, mountPath: /run/tokenbrake}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: policy
          configMap: {name: {{ include "tokenbrake.name" . }}}
        - {name: tmp, emptyDir: {}}
        {{- if .Values.samePod.enabled }}
        - {name: run, emptyDir: {}}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
