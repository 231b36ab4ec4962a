"""Waiting for a condition, so that nothing sleeps for a guessed time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Generous, because it only bounds a failure: sanitizers on a busy machine are slow.
DEFAULT_TIMEOUT = 60.0
_FIRST_PAUSE = 0.005
_LONGEST_PAUSE = 0.5


class Hopeless(AssertionError):
    """Raised by a condition that can no longer come true, to end the wait at once."""


def wait_until(what: str, condition: Callable[[], T | None], timeout: float = DEFAULT_TIMEOUT) -> T:
    """Returns the first true value of `condition`. An exception from it means "not yet"."""
    deadline = time.monotonic() + timeout
    pause = _FIRST_PAUSE
    while True:
        began = time.monotonic()
        try:
            if value := condition():
                return value
            last = f"last value: {value!r}"
        except Hopeless:
            raise
        except Exception as error:
            last = f"last error: {type(error).__name__}: {error}"
        if time.monotonic() >= deadline:
            raise AssertionError(f"gave up after {timeout:g} s waiting for {what}; {last}")
        # A costly condition, such as one that runs kubectl, must not starve what it waits for.
        time.sleep(max(pause, min(2 * (time.monotonic() - began), 2 * _LONGEST_PAUSE)))
        pause = min(pause * 1.5, _LONGEST_PAUSE)
