"""What a write costs a server that audits it, beside one that audits nothing.

It is the server's CPU that is counted, since the API server takes nearly all of the wall time.
"""

import json
import os
import time
from argparse import Namespace
from contextlib import ExitStack, closing
from enum import Enum
from functools import partial

from bench.calls.suite import Call, Suite
from bench.names import NO_AUDIT
from bench.usage import cpu_seconds
from tests.harness.postern import Server
from tests.harness.session import Session
from tests.lab import api_lab

_DRY_RUN = "/api/v1/namespaces/default/pods?dryRun=All"
_SECONDS_TO_FLUSH = 0.1


class Figure(Enum):
    AUDIT_METADATA_SMALL = "Audit at Metadata: a write of 1 KB, server's CPU ms"
    AUDIT_METADATA_LARGE = "Audit at Metadata: a write of 50 KB, server's CPU ms"
    AUDIT_REQUEST_SMALL = "Audit at Request: a write of 1 KB, server's CPU ms"
    AUDIT_REQUEST_LARGE = "Audit at Request: a write of 50 KB, server's CPU ms"
    AUDIT_RESPONSE_SMALL = "Audit at RequestResponse: a write of 1 KB, server's CPU ms"
    AUDIT_RESPONSE_LARGE = "Audit at RequestResponse: a write of 50 KB, server's CPU ms"


class Audit:
    def __init__(self, options: Namespace, cleanup: ExitStack) -> None:
        self._lab = cleanup.enter_context(api_lab.ApiLab("bench-calls-audit"))
        self._lab.start_apiservers()
        self._lab.service_account_token("default")  # Pods need the account.
        self._flags = options.server_flags
        self._servers = {NO_AUDIT: self._lab.start_postern(*self._flags)}

    def write(self, peer: str, level: str, kilobytes: int, times: int) -> float:
        server = self._servers[peer] if peer == NO_AUDIT else self._auditing(level)
        body = _pod(kilobytes)
        with closing(Session(self._lab.https(server, self._lab.admin))) as session:
            session.call("POST", _DRY_RUN, body)
            before = cpu_seconds([server.pid])
            for _ in range(times):
                session.call("POST", _DRY_RUN, body)
            time.sleep(_SECONDS_TO_FLUSH)
            spent = cpu_seconds([server.pid]) - before
        if peer != NO_AUDIT:
            logged = (self._lab.directory / f"{level}.audit").read_text()
            assert ('"requestObject"' in logged) == (level != "Metadata"), logged[-500:]
            assert ('"responseObject"' in logged) == (level == "RequestResponse"), logged[-500:]
        return 1000 * spent / times

    def _auditing(self, level: str) -> Server:
        if level not in self._servers:
            policy, log = (self._lab.directory / f"{level}.{end}" for end in ("policy", "audit"))
            head = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy"}
            policy.write_text(json.dumps({**head, "rules": [{"level": level}]}))
            flags = "--audit-policy-file", policy, "--audit-log-path", log
            self._servers[level] = self._lab.start_postern(*self._flags, *flags)
        return self._servers[level]


def _pod(kilobytes: int) -> object:
    """Of many small fields, which cost more to parse than one long one."""
    variables = [{"name": f"V{it}", "value": os.urandom(36).hex()} for it in range(10 * kilobytes)]
    container = {"name": "main", "image": "lab.test/busybox:1", "env": variables}
    return {"metadata": {"name": "audited"}, "spec": {"containers": [container]}}


_small = partial(Audit.write, kilobytes=1, times=60)
_large = partial(Audit.write, kilobytes=50, times=8)

SUITE = Suite(
    Audit,
    NO_AUDIT,
    (
        Call(Figure.AUDIT_METADATA_SMALL, partial(_small, level="Metadata"), 3),
        Call(Figure.AUDIT_METADATA_LARGE, partial(_large, level="Metadata"), 3),
        Call(Figure.AUDIT_REQUEST_SMALL, partial(_small, level="Request"), 3),
        Call(Figure.AUDIT_REQUEST_LARGE, partial(_large, level="Request"), 3),
        Call(Figure.AUDIT_RESPONSE_SMALL, partial(_small, level="RequestResponse"), 3),
        Call(Figure.AUDIT_RESPONSE_LARGE, partial(_large, level="RequestResponse"), 3),
    ),
    obstacle=api_lab.obstacle,
)
