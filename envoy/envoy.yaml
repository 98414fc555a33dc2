# A plain Envoy in front of OpenAI, with `tokenbrake serve` beside it:
#
#   tokenbrake serve --redis redis://127.0.0.1:6379
#   envoy -c envoy/envoy.yaml
#   tokenbrake doctor http://127.0.0.1:8080
#
# Several of Envoy's defaults break LLM traffic. Each comment says what the setting below it prevents.
static_resources:
  listeners:
    - name: llm
      address:
        socket_address: {address: 127.0.0.1, port_value: 8080}
      # The filter holds the whole request. At the default of 1 MiB, a long conversation gets a 413.
      per_connection_buffer_limit_bytes: 67108864
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: llm
                # A reasoning model can be silent for longer than the default of 5 minutes.
                stream_idle_timeout: 3600s
                # Over HTTP/2 the window takes the place of the listener's buffer limit.
                http2_protocol_options: {initial_stream_window_size: 67108864}
                # Otherwise a caller picks its own `ip` scope, by writing x-forwarded-for.
                use_remote_address: true
                skip_xff_append: true
                # Envoy declines a WebSocket with a 403, which Codex retries. At a 426 it turns to HTTP at once.
                local_reply_config:
                  mappers:
                    - filter: {header_filter: {header: {name: upgrade, present_match: true}}}
                      status_code: 426
                route_config:
                  virtual_hosts:
                    - name: llm
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route:
                            cluster: openai
                            host_rewrite_literal: api.openai.com
                            # The default of 15 s covers the whole reply, streamed or not.
                            timeout: 0s
                http_filters:
                  # After authentication, so that verified identities are known, and just before the router.
                  - name: tokenbrake
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
                      grpc_service:
                        envoy_grpc: {cluster_name: tokenbrake, authority: tokenbrake}
                      # The cap is a promise: with no sidecar, calls get a 500. Set this to true in shadow mode.
                      failure_mode_allow: false
                      # The default is 200 ms. A call may wait longer for room that other calls hold.
                      message_timeout: 30s
                      # Lets the sidecar skip the bodies of endpoints that it does not meter, such as file uploads.
                      allow_mode_override: true
                      processing_mode:
                        request_header_mode: SEND
                        # The whole request is judged, and perhaps rewritten, before any of it leaves.
                        request_body_mode: BUFFERED
                        request_trailer_mode: SKIP
                        response_header_mode: SEND
                        # The reply is metered as it passes.
                        response_body_mode: STREAMED
                        response_trailer_mode: SKIP
                      # For the `ip` scope and for `mtls_peer` identities. Each attribute costs CPU on every call.
                      request_attributes: [source.address, connection.uri_san_peer_certificate]
                      # For `jwt_claim` identities.
                      metadata_options:
                        forwarding_namespaces:
                          untyped: [envoy.filters.http.jwt_authn]
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: tokenbrake
      type: STRICT_DNS
      dns_lookup_family: V4_PREFERRED
      connect_timeout: 5s
      # One endpoint for each worker, or a name that resolves to every replica.
      load_assignment:
        cluster_name: tokenbrake
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 9002}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {}
      # Each call holds one gRPC stream until its reply ends, and the default allows 1,024.
      circuit_breakers:
        thresholds:
          - {max_connections: 100000, max_pending_requests: 100000, max_requests: 100000}
      # A draining sidecar fails this check and takes calls for 2 s more. Its open streams are left alone.
      health_checks:
        - grpc_health_check: {}
          interval: 1s
          no_traffic_interval: 1s
          timeout: 10s
          healthy_threshold: 1
          unhealthy_threshold: 1
      # By default Envoy ignores the checks once half of the endpoints fail them; here, only when all do.
      common_lb_config:
        healthy_panic_threshold: {value: 1}
      ignore_health_on_host_removal: true

    - name: openai
      type: LOGICAL_DNS
      dns_lookup_family: V4_PREFERRED
      connect_timeout: 10s
      load_assignment:
        cluster_name: openai
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: api.openai.com, port_value: 443}
      circuit_breakers:
        thresholds:
          - {max_connections: 100000, max_pending_requests: 100000, max_requests: 100000}
      transport_socket:
        name: envoy.transport_sockets.tls
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          sni: api.openai.com
          # Without this, Envoy accepts any certificate.
          common_tls_context:
            validation_context:
              trusted_ca: {filename: /etc/ssl/certs/ca-certificates.crt}
              match_typed_subject_alt_names:
                - {san_type: DNS, matcher: {exact: api.openai.com}}
