"""What the sidecar tells the outside: log lines, metrics and alert messages."""
