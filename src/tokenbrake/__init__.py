"""An Envoy sidecar that keeps LLM agents from burning money."""
