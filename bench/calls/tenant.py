"""Requests through a tenant's proxy, beside the same requests at the tenant's API server."""

import os
from argparse import Namespace
from contextlib import ExitStack, closing
from enum import Enum
from functools import partial

from bench.calls import stopwatch
from bench.calls.suite import Call, Suite
from bench.names import DIRECT, POSTERN
from tests.harness.session import Session
from tests.lab import api_lab
from tests.lab.tenant_lab import TenantLab, pod

_HERE = "/api/v1/namespaces/default"
_ALL = f"{_HERE}/configmaps"
_ONE = f"{_ALL}/map-0"


class Figure(Enum):
    TENANT_SMALL = "A tenant's proxy: a ConfigMap of 10 KB, ms"
    TENANT_LARGE = "A tenant's proxy: a list of 200 such, ms"
    TENANT_WRITE = "A tenant's proxy: a pod's creation, ms"


class Proxy:
    def __init__(self, options: Namespace, cleanup: ExitStack) -> None:
        self._options = options
        tenant = cleanup.enter_context(TenantLab("bench-calls-tenant")).add_tenant("bench")
        self._clients = {POSTERN: tenant.api.client, DIRECT: tenant.direct.client}
        with closing(Session(tenant.direct.client)) as session:
            for number in range(200):
                data = {"content": os.urandom(5000).hex()}
                session.call("POST", _ALL, {"metadata": {"name": f"map-{number}"}, "data": data})
        tenant.run()

    def get(self, peer: str, path: str) -> float:
        resource = stopwatch.resource_at(self._clients[DIRECT], path)
        return stopwatch.of_get(self._options, self._clients[peer], resource)

    def write(self, peer: str) -> float:
        with closing(Session(self._clients[peer])) as session:
            create = partial(session.call, "POST", f"{_HERE}/pods?dryRun=All", pod("app"))
            return stopwatch.of_function(create, 50)


SUITE = Suite(
    Proxy,
    DIRECT,
    (
        Call(Figure.TENANT_SMALL, partial(Proxy.get, path=_ONE), 3),
        Call(Figure.TENANT_LARGE, partial(Proxy.get, path=_ALL), 3),
        Call(Figure.TENANT_WRITE, Proxy.write, 3),
    ),
    obstacle=api_lab.obstacle,
)
