"""Postern on loopback, with no Kubernetes."""
