"""Measures Postern beside other tunnels and proxies. docs/benchmarks.md gives the method."""
