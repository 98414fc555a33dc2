"""The gRPC server that Envoy talks to. `ext_proc_pb2` is generated from proto/ext_proc.proto by `make proto`."""
