"""How a demo tells what it does."""

import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from tests.harness.postern import binary
from tests.harness.process import Argument, words


def say(text: str) -> None:
    print(f"\n# {text}", flush=True)


def show(directory: Path, command: Sequence[Argument], *, background: bool = False) -> None:
    """Prints a command as someone in `directory` would type it."""
    program, *arguments = words(*command)
    name = "postern" if Path(program) == binary() else Path(program).name
    line = shlex.join([name, *arguments]).replace(f"{directory}/", "")
    print(f"$ {line}{' &' if background else ''}", flush=True)


def perform(demo: Callable[[], None]) -> int:
    """Runs a demo and returns its exit status. A signal unwinds it, so that it cleans up."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        binary()
        demo()
    except KeyboardInterrupt:
        return 130
    except (AssertionError, FileNotFoundError) as error:
        print(f"The demo failed: {error}", file=sys.stderr)
        return 1
    return 0
