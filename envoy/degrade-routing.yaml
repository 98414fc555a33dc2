# Sends degraded calls to another provider: here from OpenAI to a model that you host. In the policy:
#
#   degrade:
#     models: {gpt-4o: my-small-model}
#   prices:
#     my-small-model: {input: 0.05, output: 0.1}
#
# When the sidecar swaps the model it sets x-tokenbrake-model, and Envoy picks the route again.
# In envoy.yaml, replace `route_config` with the one below, and add the cluster.
route_config:
  # A caller cannot pick the route by sending the header itself.
  internal_only_headers: [x-tokenbrake-model]
  virtual_hosts:
    - name: llm
      domains: ["*"]
      routes:
        - match:
            prefix: /
            headers:
              - name: x-tokenbrake-model
                string_match: {exact: my-small-model}
          route: {cluster: small-model, auto_host_rewrite: true, timeout: 0s}
          # The caller's key is for the first provider. If the second needs one, set it in request_headers_to_add.
          request_headers_to_remove: [authorization, api-key, x-api-key, x-goog-api-key]
        - match: {prefix: /}
          route: {cluster: openai, host_rewrite_literal: api.openai.com, timeout: 0s}

clusters:
  - name: small-model
    type: STRICT_DNS
    connect_timeout: 10s
    load_assignment:
      cluster_name: small-model
      endpoints:
        - lb_endpoints:
            - endpoint:
                address:
                  socket_address: {address: 127.0.0.1, port_value: 8000}
    circuit_breakers:
      thresholds:
        - {max_connections: 100000, max_pending_requests: 100000, max_requests: 100000}
