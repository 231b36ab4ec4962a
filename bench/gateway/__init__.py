"""Measures Postern beside other proxies, all before one real kube-apiserver."""
