"""Real Kubernetes clusters on one machine, with no container registry and no route out."""
