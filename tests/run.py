"""Runs the end-to-end tests, several modules at once, each in a process of its own.

    python3 -m tests.run                        everything
    python3 -m tests.run e2e                    one suite: e2e or cluster
    python3 -m tests.run cluster Webhook        of that suite, those with that in their full name
    python3 -m tests.run --short --every-build  what `make test` runs
    python3 -m tests.run --long                 what `make soak` runs

POSTERN_BINARY names the program to test. Where CI is set, a skipped test is a failure.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from tests.harness.postern import REPOSITORY
from tests.harness.process import DIE_WITH_PARENT, words
from tests.plan import Job, plan
from tests.worker import Outcome

CORES = len(os.sched_getaffinity(0))
# A waiting cluster burns a tenth of a core, so each module should end as soon as it can. Past this
# many, another starts only to use CPU that is idle.
USUAL_AT_ONCE = CORES + 1
MOST_CLUSTERS = CORES  # With real kubelets. To bring one up takes a core.

# They save CPU in the programs under test. The caller's own settings come first.
_TUNING = {
    "GOGC": "300",
    "GOMAXPROCS": "1",
    "ASAN_OPTIONS": ":".join(
        (
            "malloc_context_size=12",
            "quarantine_size_mb=64",
            "max_uar_stack_size_log=17",
            "detect_odr_violation=0",  # In one program, the linker sees those.
            "handle_sigill=1",  # For a report of where UBSan trapped.
        )
    ),
}


class Worker:
    """A module that is running. Unless `live`, its output is held back until it ends."""

    def __init__(self, job: Job, scratch: Path, live: bool) -> None:
        self.job = job
        self._outcome = scratch / f"{job.name}.json"
        self._output = scratch / f"{job.name}.log"
        self._began = time.monotonic()
        print(f"--- {job.name} starts", flush=True)
        command = words(sys.executable, "-u", "-m", "tests.worker", self._outcome, job.module)
        env = {**_TUNING, **os.environ, "TEST_MODULE": job.name}
        if job.build:
            env["POSTERN_BINARY"] = str(REPOSITORY / "build" / job.build / "postern")
        with self._output.open("wb") as output:
            self.process = subprocess.Popen(
                [*DIE_WITH_PARENT, *command, *job.selected],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=None if live else output,
                stderr=subprocess.STDOUT,
                # Ctrl-C then reaches only us, so that no worker is interrupted as it tidies up.
                start_new_session=True,
            )

    def finish(self) -> Outcome:
        before = _cpu_of_children()
        status = self.process.wait()
        seconds, cpu = time.monotonic() - self._began, _cpu_of_children() - before
        print(self._output.read_text(errors="replace").rstrip())
        print(f"--- {self.job.name} took {seconds:.0f} s, and {cpu:.0f} s of CPU\n", flush=True)
        if not self._outcome.exists() or status != 0:
            return Outcome(failed=[f"{self.job.name}: its worker crashed, with status {status}"])
        outcome = Outcome(**json.loads(self._outcome.read_text()))
        if self.job.build:
            outcome.failed = [f"{test}, built for {self.job.build}" for test in outcome.failed]
        return outcome


def _cpu_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


class Idleness:
    """Watches the cores that this process may use."""

    def __init__(self) -> None:
        self._since, self._before = time.monotonic(), self._idle_seconds()

    def seen(self) -> bool:
        """Whether a twentieth of a core has lately been idle. It looks at most once a second."""
        if (seconds := time.monotonic() - self._since) < 1:
            return False
        before = self._before
        self._since, self._before = time.monotonic(), self._idle_seconds()
        return self._before - before > seconds / 20

    @staticmethod
    def _idle_seconds() -> float:
        ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
        rows = map(str.split, Path("/proc/stat").read_text().splitlines())
        return sum(int(row[4]) for row in rows if row[0] in ours) / os.sysconf("SC_CLK_TCK")


def run(jobs: Sequence[Job], at_once: int, scratch: Path) -> list[Outcome]:
    waiting = list(jobs)
    workers: list[Worker] = []
    outcomes = []
    idleness = Idleness()
    try:
        while waiting or workers:
            clusters = sum(worker.job.runs_kubelets for worker in workers)
            fitting = [each for each in waiting if clusters + each.runs_kubelets <= MOST_CLUSTERS]
            has_room = idleness.seen() or len(workers) < USUAL_AT_ONCE
            if fitting and has_room and len(workers) < at_once:
                waiting.remove(fitting[0])
                workers.append(Worker(fitting[0], scratch, live=min(at_once, len(jobs)) == 1))
            elif ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT | os.WNOHANG):
                (worker,) = (each for each in workers if each.process.pid == ended.si_pid)
                workers.remove(worker)
                outcomes.append(worker.finish())
            else:
                time.sleep(0.1)
    finally:
        for worker in workers:
            worker.process.terminate()
        for worker in workers:
            worker.finish()
    return outcomes


def report(outcomes: Sequence[Outcome]) -> bool:
    """Prints the failures, the skips and the totals, and returns whether the run succeeded."""
    passed = sum(outcome.passed for outcome in outcomes)
    failed = [test for outcome in outcomes for test in outcome.failed]
    skipped = [test for outcome in outcomes for test in outcome.skipped]
    skips_fail = bool(os.environ.get("CI"))
    for test in failed:
        print(f"*** FAILED: {test}")
    for test in skipped:
        print(f"*** SKIPPED{' (a failure in CI)' if skips_fail else ''}: {test}")
    if skips_fail:
        failed, skipped = failed + skipped, []
    print(f"{passed} passed, {len(failed)} failed, {len(skipped)} skipped")
    return not failed


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python3 -m tests.run",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("selectors", nargs="*", metavar="SUITE_OR_NAME")
    parser.add_argument("--every-build", action="store_true", help="as tests/plan.py lays out")
    lengths = parser.add_mutually_exclusive_group()
    for length, what in ("short", "all but the long scenarios"), ("long", "only those"):
        lengths.add_argument(
            f"--{length}", dest="length", action="store_const", const=length, help=what
        )
    parser.add_argument(
        "-j", "--jobs", type=int, default=3 * CORES, help="most at once (default: %(default)s)"
    )
    options = parser.parse_intermixed_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if not (jobs := plan(options.selectors, options.every_build, options.length or "any")):
        parser.error("no test matches")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="postern-run-") as scratch:
            outcomes = run(jobs, options.jobs, Path(scratch))
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
        return 130
    return 0 if report(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
