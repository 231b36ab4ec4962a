"""Running a command as a user at a terminal does."""

import os
import pty
import select
import subprocess
from collections.abc import Mapping
from contextlib import suppress

from tests.harness.process import Argument, assert_no_sanitizer_report, clean_environment, words
from tests.harness.wait import DEFAULT_TIMEOUT


def at_terminal(*command: Argument, typed: str = "", env: Mapping[str, str] | None = None) -> str:
    """What the terminal shows until the command ends. `typed` is typed ahead."""
    ours, theirs = pty.openpty()
    shown = b""
    with open(ours, "r+b", 0) as terminal, subprocess.Popen(
        words(*command),
        env=clean_environment(env),
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
    ) as process:
        os.close(theirs)
        terminal.write(typed.encode())
        with suppress(OSError):  # A terminal whose command has ended gives EIO.
            while select.select([terminal], [], [], DEFAULT_TIMEOUT)[0]:
                shown += terminal.read(4096)
        process.kill()
    text = shown.decode(errors="replace")
    assert_no_sanitizer_report(str(command[0]), text)
    return text
