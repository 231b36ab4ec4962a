"""Runs the targets of postern-fuzz, several at once. docs/development/testing.md has the rest."""

import argparse
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

HANG_SECONDS = 25
TIMED_OUT = 70  # libFuzzer's exit status.
stopping = threading.Event()


@dataclass
class Progress:
    seconds: float = 0
    inputs: int = 0
    edges: int = 0


def last_number(pattern: str, text: str) -> int:
    return int(["0", *re.findall(pattern, text)][-1])


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


class Target:
    def __init__(self, program: Path, work: Path, name: str) -> None:
        self.name = name
        self.folder = work / name
        self.command = [str(program), f"--target={name}", f"-artifact_prefix={self.folder}/",
                        "-detect_leaks=0"]  # After each input, which is slow. Still sought at exit.
        self.progress = Progress()
        self.said = ""
        self.folder.mkdir(parents=True, exist_ok=True)

    def run(self, flags: list[str], seconds: float) -> tuple[int, float]:
        """Gives the exit status and the CPU time. A stop by file keeps the search for leaks."""
        stop = self.folder / "stop"
        stop.unlink(missing_ok=True)
        with (self.folder / "log").open("wb") as log:
            child = subprocess.Popen([*self.command, f"-stop_file={stop}", *flags],
                                     stdout=log, stderr=log, process_group=0)
        # Ends an input that spins, and a child whose parent was killed.
        most = int(seconds) + 2 * HANG_SECONDS
        resource.prlimit(child.pid, resource.RLIMIT_CPU, (most, most))
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            if stopping.is_set() or cpu_seconds(child.pid) >= seconds:
                stop.write_text("stop")
            time.sleep(0.1)
        child.returncode = os.waitstatus_to_exitcode(ended[1])
        self.said = (self.folder / "log").read_text(errors="replace")
        return child.returncode, ended[2].ru_utime + ended[2].ru_stime

    def was_only_starved(self) -> bool:
        """libFuzzer's timeout is by the clock, so the input gets another try, by CPU time."""
        culprit = re.findall(r"Test unit written to (.+)", self.said)[-1]
        status, seconds = self.run(["-timeout=600", culprit], 0)
        if status != 0 or seconds >= HANG_SECONDS:
            self.said += f"{culprit} hangs\n"
            return False
        os.remove(culprit)
        return True

    def search(self, corpus: Path, flags: list[str], seconds: float) -> bool:
        corpus.mkdir(exist_ok=True)
        status, spent = self.run(
            [f"--seeds-to={corpus}", *flags, "-max_len=2048", "-len_control=20", "-reload=0",
             f"-timeout={HANG_SECONDS}", f"-report_slow_units={HANG_SECONDS}",
             "-print_final_stats=1", "-print_funcs=0", str(corpus)], seconds)
        after = Progress(self.progress.seconds + spent,
                         self.progress.inputs + last_number(r"executed_units: (\d+)", self.said),
                         last_number(r" cov: (\d+)", self.said) or self.progress.edges)
        passed = status == 0 or (status == TIMED_OUT and self.was_only_starved())
        if passed:
            self.progress = after
        return passed

    def search_until(self, seconds: int) -> bool:
        saved = self.folder / "progress.json"
        if saved.exists():
            self.progress = Progress(**json.loads(saved.read_text()))
        while self.progress.seconds < seconds and not stopping.is_set():
            if not self.search(self.folder / "corpus", [], seconds - self.progress.seconds):
                return False
            saved.write_text(json.dumps(asdict(self.progress)))
        return True

    def search_briefly(self, runs: int) -> bool:
        shutil.rmtree(self.folder / "short", ignore_errors=True)
        return self.search(self.folder / "short", ["-seed=1", f"-runs={runs}"], 600)


def fuzz(target: Target, seconds: int | None, runs: int) -> bool:
    if stopping.is_set():
        return False
    passed = target.search_briefly(runs) if seconds is None else target.search_until(seconds)
    done = target.progress
    report = f"{target.name:26}{done.seconds:6.0f} CPU s{done.inputs:11} inputs{done.edges:7} edges"
    if not passed:
        report += " FAILED\n" + re.sub(r"(?m)^(#\d+\t|INFO: |stat::).*\n", "", target.said)
    elif stopping.is_set():
        report += " stopped"
    print(report, flush=True)
    return passed and not stopping.is_set()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("targets", nargs="*", help="all, if none is named")
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--seconds", type=int, help="of CPU for each, counting earlier runs")
    length.add_argument("--runs", type=int, help="for each, from its seeds, with fixed dice")
    parser.add_argument("--afresh", action="store_true", help="count from zero; keeps the corpora")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--work", type=Path, help="by default, fuzzing/ beside the program")
    options = parser.parse_args()
    program = options.program.resolve()
    names = options.targets or subprocess.check_output([program], text=True).split()
    targets = [Target(program, options.work or program.parent / "fuzzing", name) for name in names]
    if options.afresh:
        for target in targets:
            (target.folder / "progress.json").unlink(missing_ok=True)
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: stopping.set())
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(lambda target: fuzz(target, options.seconds, options.runs), targets))
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
