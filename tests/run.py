"""Runs the end-to-end tests.

    python3 -m tests.run                     everything
    python3 -m tests.run e2e                 one suite: e2e or cluster
    python3 -m tests.run cluster Webhook     of that suite, the tests with that in their full name

POSTERN_BINARY names the program to test. Where CI is set, a skipped test is a failure.
"""

import argparse
import os
import signal
import sys
import unittest
from collections.abc import Sequence

from tests.harness.postern import REPOSITORY

SUITES = ("e2e", "cluster")


class Result(unittest.TextTestResult):
    # Counted, not derived: a module that fails to set up has an error but runs no test.
    passed = 0

    def addSuccess(self, test: unittest.TestCase) -> None:
        super().addSuccess(test)
        self.passed += 1


def discover(selectors: Sequence[str]) -> unittest.TestSuite:
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{name}*" for name in selectors if name not in SUITES] or None
    chosen = [suite for suite in SUITES if suite in selectors] or SUITES
    directories = [REPOSITORY / "tests" / suite for suite in chosen]
    return unittest.TestSuite(
        loader.discover(str(directory), top_level_dir=str(REPOSITORY))
        for directory in directories
        if directory.is_dir()
    )


def report(result: Result) -> bool:
    """Prints the skips and the totals, and returns whether the run succeeded."""
    skips_fail = bool(os.environ.get("CI"))
    for test, reason in result.skipped:
        print(f"*** SKIPPED{' (a failure in CI)' if skips_fail else ''}: {test.id()}: {reason}")
    failed = len(result.failures) + len(result.errors) + len(result.unexpectedSuccesses)
    skipped = len(result.skipped)
    if skips_fail:
        failed, skipped = failed + skipped, 0
    print(f"{result.passed} passed, {failed} failed, {skipped} skipped")
    return failed == 0


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python3 -m tests.run",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("selectors", nargs="*", metavar="SUITE_OR_NAME")
    tests = discover(parser.parse_args().selectors)
    if tests.countTestCases() == 0:
        parser.error("no test matches")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        result = unittest.TextTestRunner(sys.stdout, verbosity=2, resultclass=Result).run(tests)
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
        return 130
    assert isinstance(result, Result)
    return 0 if report(result) else 1


if __name__ == "__main__":
    sys.exit(main())
