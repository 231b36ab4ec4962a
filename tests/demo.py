"""`make demo`: a page comes through a tunnel, on loopback and with no Kubernetes."""

import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from tests.harness.narration import perform, say, show
from tests.harness.postern import Agent, Forward, Server, binary
from tests.harness.process import Argument, Daemon, run

D = TypeVar("D", bound=Daemon)

NODE = "shop"
PAGE = "Hello from the shop, through the tunnel.\n"


class Demo(ExitStack):
    """Owns a directory and some processes, and leaves neither behind."""

    def __init__(self) -> None:
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="postern-")))

    def start(self, daemon: D) -> D:
        show(self.directory, daemon.command, background=True)
        self.enter_context(daemon)
        return daemon

    def run(self, *command: Argument, fails: bool = False) -> None:
        show(self.directory, command)
        result = run(*command, check=not fails)
        print(result.stdout + result.stderr, end="", flush=True)
        if fails and result.returncode == 0:
            raise AssertionError("that command should have been refused")

    def serve_page(self) -> int:
        site = self.directory / "site"
        site.mkdir()
        (site / "index.html").write_text(PAGE)
        command = (sys.executable, "-um", "http.server", "-b", "127.0.0.1", "-d", site, 0)
        web = self.start(Daemon(command, self.directory / "web.log"))
        return int(web.wait_for_log(r" port (\d+)")[1])

    def other_port(self) -> int:
        """A port that is ours, so that nothing else could be reached on it."""
        listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        return int(listener.getsockname()[1])


def main() -> None:
    with Demo() as demo:
        say("A web server listens on the loopback of a machine that we will call the shop.")
        port = demo.serve_page()

        say("Postern's server starts, and makes its CAs and a join token.")
        server = demo.start(Server(demo.directory / "control"))

        say("The shop's agent dials out, joins with the token, and allows that one port.")
        options = ("--token-file", server.token_file, "--node-name", NODE, "--allow", port)
        demo.start(Agent(demo.directory / NODE, server.url, *options)).wait_until_connected()
        demo.run(binary(), "node", "list", "--data-dir", server.data_dir)

        say("An administrator reaches the page by the node's name.")
        forward = demo.start(Forward(server, f"{NODE}:{port}", demo.directory / "forward.log"))
        print(forward.log(), end="")
        demo.run("curl", "-fsS", f"http://127.0.0.1:{forward.port}/")

        say("The agent refuses a port that it does not allow, and says why.")
        target = f"{NODE}:{demo.other_port()}"
        demo.run(binary(), "connect", target, "--data-dir", server.data_dir, fails=True)
    say("Every process has stopped, and the files are gone.")


if __name__ == "__main__":
    sys.exit(perform(main))
