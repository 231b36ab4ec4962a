"""Times a command, a function or a GET. Each gives milliseconds, and fails on a wrong answer."""

import statistics
import subprocess
import tempfile
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.gateway.cluster import Resource
from bench.gateway.reading import Reading
from bench.load_client import run_client
from tests.harness.https import Client
from tests.harness.process import Argument, clean_environment, words

_PATIENCE_SECONDS = 300


def of_command(
    command: Sequence[Argument], *, stdin: Path = Path("/dev/null"), output: int | None = None
) -> float:
    """From its start to its exit. It must succeed, and print `output` bytes if that is given."""
    argv, pipe, environment = words(*command), subprocess.PIPE, clean_environment()
    with stdin.open("rb") as source, tempfile.TemporaryFile() as errors:
        began, printed = time.perf_counter(), 0
        with subprocess.Popen(
            argv, bufsize=0, stdin=source, stdout=pipe, stderr=errors, env=environment
        ) as process:
            watchdog = threading.Timer(_PATIENCE_SECONDS, process.kill)
            watchdog.daemon = True
            watchdog.start()
            while process.stdout and (part := process.stdout.read(2**16)):
                printed += len(part)
        spent = time.perf_counter() - began
        watchdog.cancel()
        errors.seek(0)
        assert process.returncode == 0, f"{argv} exited {process.returncode}: {errors.read()!r}"
    assert output in (None, printed), f"{argv} printed {printed} bytes, not {output}"
    return 1000 * spent


def of_function(function: Callable[[], object], times: int = 1) -> float:
    """The median of so many calls."""

    def once() -> float:
        began = time.perf_counter()
        function()
        return 1000 * (time.perf_counter() - began)

    return statistics.median(once() for _ in range(times))


def of_get(options: Namespace, client: Client, resource: Resource) -> float:
    """The median of GETs that follow each other on one HTTP/2 connection."""
    assert client.certificate
    command = words(
        *(options.build / "postern-load", "get", "--path", resource.path),
        *("--address", "{}:{}".format(*client.address)),
        *("--ca", client.ca, "--certificate", client.certificate),
    )
    reading = Reading.verified(run_client(command, 0.1, 0.4 * options.seconds), resource)
    assert reading.count(200), "no answer came in time: raise --seconds"
    return 1000 * reading.p50


def resource_at(client: Client, path: str) -> Resource:
    answer = client.request("GET", path)
    assert answer.status == 200, answer
    return Resource(path, len(answer.text.rstrip()))
