"""What thousands of agents cost one server: CPU to join them, and memory to keep them."""

import hashlib
import os
import statistics
import subprocess
import time

from bench.figures import Figure, Sample
from bench.load_client import LoadFailed
from bench.trial import Trial
from bench.usage import cpu_seconds, resident_bytes
from tests.harness.process import clean_environment, words

_SWARM_TIMEOUT = 300
_SETTLE_SECONDS = 2


def measure(trial: Trial) -> Sample:
    server, count = trial.tunnel.postern, trial.settings.agents
    assert server is not None
    pids = trial.tunnel.server_pids
    command = words(
        *("timeout", _SWARM_TIMEOUT),
        trial.settings.swarm_binary,
        *("--server", server.url),
        *("--token-file", server.token_file),
        *("--count", count),
    )

    # From before the joins, so that the nodes' records count too.
    memory_before, cpu_before = resident_bytes(pids), cpu_seconds(pids)
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=clean_environment(), text=True
    ) as swarm:
        try:
            _expect(swarm, f"joined {count}")
            cpu = cpu_seconds(pids) - cpu_before
            print("connect", file=swarm.stdin, flush=True)
            _expect(swarm, f"connected {count}")
            time.sleep(_SETTLE_SECONDS)
            memory = resident_bytes(pids) - memory_before
        finally:
            swarm.terminate()

    return {
        Figure.FLEET_MEMORY: memory / count / 1024,
        Figure.JOIN_CPU: cpu / count * 1e3,
        Figure.SCRYPT: statistics.median(_time_scrypt() for _ in range(5)) * 1e3,
    }


def _expect(swarm: subprocess.Popen[str], line: str) -> None:
    assert swarm.stdout is not None
    if f"{line}\n" not in swarm.stdout:
        raise LoadFailed(f"postern-swarm exited {swarm.wait()} before it printed {line!r}")


def _time_scrypt() -> float:
    """The CPU seconds of one node-password hash with k3s's parameters."""
    start = time.process_time()
    hashlib.scrypt(os.urandom(16), salt=os.urandom(8), n=2**15, r=8, p=1, maxmem=64 * 2**20)
    return time.process_time() - start
