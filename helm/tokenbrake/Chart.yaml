apiVersion: v2
name: tokenbrake
description: An Envoy sidecar that keeps LLM agents from burning money
type: application
version: 0.1.0
appVersion: 0.1.0
# For sidecar containers, which stop after the containers that they serve.
kubeVersion: ">=1.29.0-0"
keywords: [llm, envoy, istio, budget]
