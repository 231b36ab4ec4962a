"""Runs one of postern-load's clients to its end."""

from collections.abc import Sequence

from tests.harness.process import Argument, run
from tests.harness.wait import DEFAULT_TIMEOUT


class LoadFailed(Exception):
    """A stream broke or stood still, or an answer was wrong."""


def run_client(command: Sequence[Argument], warmup: float, seconds: float) -> str:
    """Returns its figures, which are JSON."""
    window = "--warmup", str(warmup), "--seconds", str(seconds)
    result = run(*command, *window, check=False, timeout=warmup + seconds + DEFAULT_TIMEOUT)
    if result.returncode != 0:
        raise LoadFailed(result.stderr.strip())
    return result.stdout
