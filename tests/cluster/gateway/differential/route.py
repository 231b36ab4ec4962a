"""One way to the API server, and curl to send requests along it."""

import gzip
import itertools
import tempfile
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tests.cluster.gateway.differential.fixtures import Fixtures
from tests.cluster.gateway.differential.request import SETTLED, TWIN, Request
from tests.harness.process import Argument, run

_twins = (f"twin-{first}-{second}" for first, second in itertools.product("abcd", repeat=2))


@dataclass(frozen=True)
class Reply:
    audit_id: str  # As it was sent.
    status: int
    headers: dict[str, list[str]]  # By lower-case name.
    body: bytes  # Decompressed.


class Route:
    """A port, and the version of HTTP to speak there."""

    def __init__(self, name: str, port: int, ca: Path, http: str, fixtures: Fixtures) -> None:
        self.name, self.http = name, http
        self.twin = next(_twins)
        self._port, self._ca, self._fixtures = port, ca, fixtures

    def __str__(self) -> str:
        return f"{self.name} over HTTP/{self.http}"

    def send(self, requests: Sequence[Request]) -> list[Reply]:
        """In order, from one curl, so that callers follow each other on shared connections."""
        with tempfile.TemporaryDirectory() as name:
            stems = [Path(name, str(uuid.uuid4())) for _ in requests]
            transfers = [("--next", *self._options(*pair)) for pair in zip(requests, stems)]
            result = run("curl", "--disable", *[*itertools.chain(*transfers)][1:], check=False)
            outcomes = result.stdout.splitlines()
            assert len(outcomes) == len(requests), result.stderr
            for request, outcome in zip(requests, outcomes):
                assert outcome.strip() == self.http, f"{request}, {self}: {outcome}"
            return [self._read(*pair) for pair in zip(requests, stems)]

    def send_at_once(self, requests: Sequence[Request]) -> list[Reply]:
        """For requests that mostly wait."""
        with ThreadPoolExecutor(len(requests)) as pool:
            return list(pool.map(lambda request: self.send([request])[0], requests))

    def _options(self, request: Request, stem: Path) -> list[Argument]:
        caller = self._fixtures.callers[request.caller]
        target = request.target.replace(TWIN, self.twin)
        options: list[Argument] = [
            *("--silent", f"--http{self.http}", "--cacert", self._ca),
            *("--write-out", "%{http_version} %{errormsg}\n"),
            *("--dump-header", stem.with_suffix(".head"), "--output", stem.with_suffix(".body")),
            *("--request-target", target.replace(SETTLED, self._fixtures.settled_version)),
            *(["--head"] if request.method == "HEAD" else ["--request", request.method]),
            *("--user-agent", "differential"),  # The API server indents what it sends to curl.
            f"https://127.0.0.1:{self._port}",
        ]
        for header in f"Audit-ID: {stem.name}", *caller.headers, *request.headers:
            options += ["--header", header]
        if caller.certificate:
            options += ["--cert", caller.certificate]
        if request.body is not None:
            stem.write_bytes(request.body.replace(TWIN.encode(), self.twin.encode()))
            options += ["--data-binary", f"@{stem}"]
        return options

    def _read(self, request: Request, stem: Path) -> Reply:
        # The last head, since "100 Continue" may come before it.
        head = stem.with_suffix(".head").read_text().strip().split("\n\n")[-1]
        status_line, *lines = head.splitlines()
        headers: dict[str, list[str]] = {}
        for line in lines:
            name, _, value = line.partition(":")
            headers.setdefault(name.lower(), []).append(value.strip())

        output = stem.with_suffix(".body")
        body = output.read_bytes() if output.exists() and request.method != "HEAD" else b""
        if body and headers.get("content-encoding") == ["gzip"]:
            body = gzip.decompress(body)
        body = body.replace(self.twin.encode(), TWIN.encode())
        return Reply(stem.name, int(status_line.split()[1]), headers, body)
