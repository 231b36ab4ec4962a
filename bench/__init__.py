"""Measures Postern beside other tunnels and proxies.

docs/development/benchmarks.md gives the method.
"""
