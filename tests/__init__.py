"""Postern's end-to-end tests, with their harness and their Kubernetes lab."""
