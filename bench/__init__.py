"""Measures Postern beside other tunnels in one run. docs/benchmarks.md gives the method."""
