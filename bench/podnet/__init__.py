"""The benchmark of the pod network: `python3 -m bench.podnet`."""
