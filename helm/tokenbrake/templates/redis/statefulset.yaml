{{- if not .Values.redis.url -}}
apiVersion: apps/v1
kind: StatefulSet
{{ include "tokenbrake.metadata" (dict "root" . "suffix" "-redis") }}
spec:
  serviceName: {{ include "tokenbrake.name" . }}-redis
  replicas: 1
  selector:
    matchLabels: {{- include "tokenbrake.redisSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tokenbrake.redisSelector" . | nindent 8 }}
    spec:
      {{- include "tokenbrake.podDefaults" . | nindent 6 }}
      containers:
        - name: redis
          image: {{ .Values.redis.image | quote }}
          # The image's entry point puts its own server's name before these, in Valkey's image and in Redis's.
          args:
            - --dir
            - /data
            - --port
            - "6379"
            - --requirepass
            - $(REDISCLI_AUTH)
            - --appendonly
            - "yes"
            - --save
            - ""
            - --maxmemory
            - {{ .Values.redis.maxMemory | quote }}
            # An evicted key would be a budget that forgot its spend.
            - --maxmemory-policy
            - noeviction
          env:
            - name: REDISCLI_AUTH
              {{- include "tokenbrake.redisPassword" . | nindent 14 }}
          ports:
            - {name: tcp-redis, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: tcp-redis}
            failureThreshold: 6
          readinessProbe:
            exec: {command: [sh, -c, "redis-cli -p 6379 ping | grep -q PONG"]}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.redis.resources | nindent 12 }}
          {{- include "tokenbrake.restricted" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.redis.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.redis.storage | quote }}}
{{- end }}
