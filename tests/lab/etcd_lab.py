"""What every lab on loopback starts from: a directory, an etcd, and an end to its processes."""

import atexit
import itertools
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from tests.harness.ports import free_port
from tests.harness.process import Daemon
from tests.lab.cluster import KEPT_LOGS
from tests.lab.control_plane import stock_apiserver_flags

D = TypeVar("D", bound=Daemon)


class EtcdLab(ExitStack):
    """Closing it, or the end of the program, removes all but its logs, which go to KEPT_LOGS."""

    def __init__(self, name: str) -> None:
        super().__init__()
        atexit.register(self.close)
        self.directory = Path(tempfile.mkdtemp(prefix="postern-lab-"))
        self.callback(shutil.rmtree, self.directory)
        self.callback(self._keep_logs, KEPT_LOGS / name)
        self._serial = itertools.count(1)
        self.etcd_url = f"http://127.0.0.1:{free_port()}"
        self.etcd = self._start_etcd()

    def path(self, stem: str, suffix: str = "") -> Path:
        """A new name in the lab's directory."""
        return self.directory / f"{stem}-{next(self._serial)}{suffix}"

    def _stock_flags(self, tls_dir: Path) -> list[str]:
        return [
            *stock_apiserver_flags(self.etcd_url, tls_dir / "service.key"),
            # With it, a watch that names no version needs progress reports. Debian's etcd has none.
            "--feature-gates=WatchList=false",
        ]

    def _start_etcd(self) -> Daemon:
        # In memory, where etcd never waits for a disk.
        data_dir = tempfile.mkdtemp(prefix="postern-etcd-", dir="/dev/shm")
        self.callback(shutil.rmtree, data_dir)
        command = [
            "etcd",
            f"--data-dir={data_dir}",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
        ]
        return self._run(Daemon(command, self.directory / "etcd.log"))

    def _run(self, daemon: D) -> D:
        # Killed, since an API server would wait a minute for open watches.
        self.callback(daemon.kill)
        return daemon.start()

    def _keep_logs(self, kept: Path) -> None:
        shutil.rmtree(kept, ignore_errors=True)
        kept.mkdir(parents=True, exist_ok=True)
        for log in self.directory.glob("*.log"):
            shutil.copy(log, kept)
