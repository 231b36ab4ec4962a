"""Network namespaces: several hosts on one machine, none with a route out. They need root."""

import ctypes
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Self

from tests.harness.process import Argument, Completed, run
from tests.harness.wait import DEFAULT_TIMEOUT

_CLONE_NEWNET = 0x40000000


def namespaces_available() -> bool:
    return run("unshare", "--net", "true", check=False).returncode == 0


class Namespace:
    """A new network namespace with its loopback up. As a context manager it deletes itself.

    It has no name in /run/netns. A child holds it while our end of a pipe is open, so two
    runs cannot collide, and even kill -9 leaves nothing behind.
    """

    def __init__(self) -> None:
        self._holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-ec", "ip link set lo up; echo ready; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._holder.stdout is not None
        if not self._holder.stdout.readline():
            self.delete()
            raise OSError("cannot create a network namespace: that takes root and iproute2")
        self.path = f"/proc/{self._holder.pid}/ns/net"
        self.prefix: tuple[str, ...] = ("nsenter", f"--net={self.path}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.delete()

    def delete(self) -> None:
        """The kernel frees the namespace, links and all, once its last process has ended."""
        if self._holder.returncode is None:
            self._holder.communicate()

    def run(
        self,
        *command: Argument,
        stdin: str = "",
        env: Mapping[str, str] | None = None,
        check: bool = True,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> Completed:
        return run(*self.prefix, *command, stdin=stdin, env=env, check=check, timeout=timeout)

    def ip(self, *commands: str) -> None:
        """Runs ip(8) commands, such as "route add default via 10.0.0.1"."""
        self.run("ip", "-batch", "-", stdin="\n".join(commands) + "\n")

    def veth(self, link: str, peer: "Namespace", peer_link: str) -> None:
        """Runs a cable from here to `peer`, and brings both ends up."""
        self.ip(
            f"link add name {link} type veth peer name {peer_link} netns {peer._holder.pid}",
            f"link set dev {link} up",
        )
        peer.ip(f"link set dev {peer_link} up")

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Moves this thread inside. A socket that it makes there stays there."""
        with open("/proc/thread-self/ns/net") as home, open(self.path) as target:
            _set_namespace(target.fileno())
            try:
                yield
            finally:
                _set_namespace(home.fileno())


class CurrentNamespace(Namespace):
    """The namespace that we are in already, for a lab that needs no other. It takes no root."""

    def __init__(self) -> None:
        self.prefix = ()

    def delete(self) -> None:
        pass

    @contextmanager
    def entered(self) -> Iterator[None]:
        yield


def _set_namespace(descriptor: int) -> None:
    # os.setns arrives in Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET) != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"setns: {os.strerror(code)}")
