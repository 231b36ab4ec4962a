"""Runs one test module for tests.run, and writes down what came of it.

    python3 -m tests.worker OUTCOME_FILE MODULE_FILE [TEST_ID...]
"""

import json
import signal
import sys
import time
import unittest
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tests.harness.postern import REPOSITORY

SLOW = 3  # A test that takes as many seconds says so.


@dataclass
class Outcome:
    passed: int = 0
    failed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


class Result(unittest.TextTestResult):
    # Counted, not derived: a module that fails to set up has an error but runs no test.
    passed = 0
    _began = 0.0

    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        self._began = time.monotonic()

    def stopTest(self, test: unittest.TestCase) -> None:
        super().stopTest(test)
        if (seconds := time.monotonic() - self._began) >= SLOW:
            print(f"    took {seconds:.0f} s")

    def addSuccess(self, test: unittest.TestCase) -> None:
        super().addSuccess(test)
        self.passed += 1

    def outcome(self) -> Outcome:
        failed = [test for test, _ in self.failures + self.errors] + self.unexpectedSuccesses
        skipped = [f"{test.id()}: {reason}" for test, reason in self.skipped]
        return Outcome(self.passed, [test.id() for test in failed], skipped)


def load(module: Path, patterns: Sequence[str]) -> unittest.TestSuite:
    """Its tests whose IDs match a pattern, if any is given. A failed import is a failing test."""
    loader = unittest.TestLoader()
    loader.testNamePatterns = list(patterns) or None
    return loader.discover(str(module.parent), module.name, top_level_dir=str(REPOSITORY))


def main(outcome_file: str, module: str, *ids: str) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    runner = unittest.TextTestRunner(sys.stdout, verbosity=2, resultclass=Result)
    try:
        result = runner.run(load(Path(module), ids))
    except KeyboardInterrupt:
        return 130
    assert isinstance(result, Result)
    Path(outcome_file).write_text(json.dumps(asdict(result.outcome())))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
