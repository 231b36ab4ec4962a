"""What tests and benchmarks share: processes, network namespaces and waiting."""
