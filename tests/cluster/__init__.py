"""Postern before a real Kubernetes cluster. These tests need root."""
