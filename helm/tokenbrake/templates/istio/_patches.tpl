{{/*
An EnvoyFilter's patches. Takes the root context, Istio's patch context, the virtual hosts, and optionally a port.
A listener serves many hosts, so the filter is off by default and each LLM host turns it on.
*/}}
{{- define "tokenbrake.istioPatches" -}}
{{- $filter := printf "tokenbrake.%s" (include "tokenbrake.qualifiedName" .root) }}
{{- $listener := ternary (dict) (dict "portNumber" .port) (empty .port) }}
{{- $manager := dict "name" "envoy.filters.network.http_connection_manager" }}
{{- $router := merge (dict "subFilter" (dict "name" "envoy.filters.http.router")) $manager -}}
- applyTo: HTTP_FILTER
  match:
    context: {{ .context }}
    listener: {{- merge (dict "filterChain" (dict "filter" $router)) $listener | toYaml | nindent 6 }}
  patch:
    operation: INSERT_BEFORE
    value:
      name: {{ $filter }}
      disabled: true
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
        grpc_service:
          envoy_grpc:
            cluster_name: outbound|9002||{{ include "tokenbrake.host" .root }}
            authority: {{ include "tokenbrake.host" .root }}
        failure_mode_allow: {{ not (empty (include "tokenbrake.failOpen" .root)) }}
        message_timeout: 30s
        allow_mode_override: true
        processing_mode:
          request_header_mode: SEND
          request_body_mode: BUFFERED
          request_trailer_mode: SKIP
          response_header_mode: SEND
          response_body_mode: STREAMED
          response_trailer_mode: SKIP
        request_attributes: [source.address, connection.uri_san_peer_certificate]
        metadata_options:
          forwarding_namespaces:
            untyped: [envoy.filters.http.jwt_authn]
- applyTo: LISTENER
  match:
    context: {{ .context }}
    {{- with $listener }}
    listener: {{ toJson . }}
    {{- end }}
  patch:
    operation: MERGE
    value:
      per_connection_buffer_limit_bytes: 67108864
- applyTo: NETWORK_FILTER
  match:
    context: {{ .context }}
    listener: {{- merge (dict "filterChain" (dict "filter" $manager)) $listener | toYaml | nindent 6 }}
  patch:
    operation: MERGE
    value:
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
        http2_protocol_options: {initial_stream_window_size: 67108864}
{{- range .virtualHosts }}
- applyTo: VIRTUAL_HOST
  match:
    context: {{ $.context }}
    routeConfiguration:
      vhost: {name: {{ quote . }}}
  patch:
    operation: MERGE
    value:
      typed_per_filter_config:
        {{ $filter }}:
          "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExtProcPerRoute
          overrides: {}
- applyTo: HTTP_ROUTE
  match:
    context: {{ $.context }}
    routeConfiguration:
      vhost:
        name: {{ quote . }}
        route: {action: ROUTE}
  patch:
    operation: MERGE
    value:
      route: {idle_timeout: 3600s}
{{- end }}
{{- end }}
