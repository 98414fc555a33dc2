image:
  # Where you pushed the image that `make image` builds. The only value without a default.
  repository: ""
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The policy file. Running pods pick up a change within a minute or two, with no restart.
policy: {}
#  mode: shadow
#  budgets:
#    - {scope: user, usd: 50, per: day}

# Let calls through, unmetered, when no sidecar answers. Shadow mode does so by itself.
failOpen: false

# Attachments. With none of them, attach a plain Envoy by hand, as the notes of `helm install` show.

istio:
  # Calls that leave pods through their Istio sidecars.
  egress:
    enabled: false
    # Where the callers run. The release's namespace, if empty.
    namespaces: []
    # Which pods there. All of them, if empty.
    workloadLabels: {}
    # Callers use http://HOST, and their sidecar adds TLS. Direct TLS to these is blocked, except in shadow mode.
    hosts:
      - api.openai.com
      - api.anthropic.com
      - generativelanguage.googleapis.com
  # Calls through an Istio gateway.
  gateway:
    enabled: false
    # Where the gateway's pods run, and their labels. `istio: ingressgateway`, if empty.
    namespace: istio-system
    workloadLabels: {}
    # The LLM hosts, as `istioctl proxy-config routes` names them, such as llm.example.com:443.
    virtualHosts: []

envoyGateway:
  enabled: false
  # The Gateway. An empty namespace is the release's, here and below.
  gateway: {name: "", namespace: ""}
  # The HTTPRoutes that carry LLM calls.
  routes: {names: [], namespace: ""}
  # Where Envoy Gateway runs its proxies.
  proxyNamespace: envoy-gateway-system
  # Envoy Gateway applies one policy of a kind to a target. If you have your own, turn ours off and copy its settings.
  clientTrafficPolicy: true
  backendTrafficPolicy: true

# An Envoy in each tokenbrake pod, joined to the sidecar by a Unix socket: a whole gateway that needs no mesh.
samePod:
  enabled: false
  # Send every call here. If empty, the path's prefix picks the provider: /openai, /anthropic and so on.
  upstream: ""
  image: envoyproxy/envoy:distroless-v1.40.2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}

# What `helm test` probes. The Istio gateway and Envoy Gateway attachments need a URL.
test:
  urls: []
  # Such as "host: llm.example.com".
  headers: []

# A replica is one process, and uses one core at most.
replicas: 2
autoscaling:
  enabled: false
  maxReplicas: 10
  targetCPUUtilization: 70
resources:
  requests: {cpu: 500m, memory: 384Mi}
  limits: {memory: 1Gi}
# How long a stopping pod waits for its open streams.
drainSeconds: 600

admin:
  # A Secret with the key `admin-token`, or `admin-tokens` for named ones. If empty, the chart makes a token.
  existingSecret: ""

redis:
  # Your own Redis 7 or later, or Valkey: redis://, rediss://, redis+sentinel:// or redis+cluster://.
  # If empty, the chart runs one.
  url: ""
  # A Secret with the key `redis-password`. If empty, the chart makes a password for its own Redis.
  existingSecret: ""
  image: valkey/valkey:9.1-alpine
  # Half of the memory limit, because rewriting the log can double the process.
  maxMemory: 512mb
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  storage: 4Gi
  # The cluster's default, if empty.
  storageClass: ""

networkPolicy:
  enabled: true
  # Who may reach the gRPC port, besides the release's namespace and the attachments above. NetworkPolicy peers.
  proxies: []
  # Who may reach the admin port (console, API, metrics) and the same-pod gateway.
  clients:
    - namespaceSelector: {}

monitoring:
  # true, false, or auto: wherever the Prometheus Operator's CRDs are installed.
  serviceMonitor: auto
  prometheusRule: auto
  # For both, to match your Prometheus's selectors.
  labels: {}
  # A ConfigMap that Grafana's dashboard sidecar loads.
  dashboard: false

clusterDomain: cluster.local
# For the chart's pods, Redis included. On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {}
tolerations: []
# For the tokenbrake pods alone.
podLabels: {}
podAnnotations: {}
priorityClassName: ""
affinity: {}
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
