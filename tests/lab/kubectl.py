"""kubectl, run from one of the lab's hosts as one user."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.harness.netns import Namespace
from tests.harness.process import Argument, Completed, run, words
from tests.harness.wait import DEFAULT_TIMEOUT
from tests.lab import tools

Manifest = dict[str, Any]


@dataclass(frozen=True)
class Kubectl:
    network: Namespace
    kubeconfig: Path
    cache_dir: Path
    server: str = ""  # In place of the kubeconfig's.

    def command(self, *arguments: Argument) -> list[str]:
        """The whole command line, for a kubectl that is to run in the background."""
        options = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.cache_dir}"]
        if self.server:
            options.append(f"--server={self.server}")
        return words(*self.network.prefix, tools.kubernetes("kubectl"), *options, *arguments)

    def run(
        self,
        *arguments: Argument,
        stdin: str = "",
        env: Mapping[str, str] | None = None,
        check: bool = True,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> Completed:
        return run(*self.command(*arguments), stdin=stdin, env=env, check=check, timeout=timeout)

    def output(self, *arguments: Argument) -> str:
        return self.run(*arguments).stdout

    def json(self, *arguments: Argument) -> Any:
        return json.loads(self.output(*arguments, "-o", "json"))

    def raw(self, path: str) -> str:
        return self.output("get", "--raw", path)

    def create(self, *manifests: Manifest) -> None:
        listing = {"apiVersion": "v1", "kind": "List", "items": manifests}
        self.run("create", "--validate=false", "-f", "-", stdin=json.dumps(listing))

    def becomes_ready(self, resource: str) -> bool:
        """As `is_ready`, after watching for a while. One watch costs less than many polls."""
        watch = self.run("wait", resource, "--for=condition=Ready", "--timeout=15s", check=False)
        return watch.returncode == 0 or self.is_ready(resource)

    def is_ready(self, resource: str) -> bool:
        """Whether a pod or a node, such as "pod/web", has the condition Ready. Raises if not."""
        status = self.json("get", resource)["status"]
        conditions = {each["type"]: each["status"] for each in status.get("conditions", [])}
        if conditions.get("Ready") != "True":
            raise LookupError(f"its status is {status}")
        return True
