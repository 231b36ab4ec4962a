"""Runs one test module for tests.run, and writes down what came of it.

    python3 -m tests.worker OUTCOME_FILE MODULE_FILE [NAME...]
"""

import json
import signal
import sys
import unittest
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tests.harness.postern import REPOSITORY


@dataclass
class Outcome:
    passed: int = 0
    failed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


class Result(unittest.TextTestResult):
    # Counted, not derived: a module that fails to set up has an error but runs no test.
    passed = 0

    def addSuccess(self, test: unittest.TestCase) -> None:
        super().addSuccess(test)
        self.passed += 1

    def outcome(self) -> Outcome:
        failed = [test for test, _ in self.failures + self.errors] + self.unexpectedSuccesses
        skipped = [f"{test.id()}: {reason}" for test, reason in self.skipped]
        return Outcome(self.passed, [test.id() for test in failed], skipped)


def load(module: Path, names: Sequence[str]) -> unittest.TestSuite:
    """Its tests with one of `names` in their full name. A failed import is a test that fails."""
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{name}*" for name in names] or None
    return loader.discover(str(module.parent), module.name, top_level_dir=str(REPOSITORY))


def main(outcome_file: str, module: str, *names: str) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    runner = unittest.TextTestRunner(sys.stdout, verbosity=2, resultclass=Result)
    try:
        result = runner.run(load(Path(module), names))
    except KeyboardInterrupt:
        return 130
    assert isinstance(result, Result)
    Path(outcome_file).write_text(json.dumps(asdict(result.outcome())))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
