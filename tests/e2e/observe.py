"""What a server says of its own work: its metrics, its audit log and its access log."""

import json
import re
from pathlib import Path
from typing import Any

from tests.harness.https import Client
from tests.harness.json_lines import read_json_lines
from tests.harness.postern import REPOSITORY
from tests.harness.wait import wait_until

NODE_METRICS = "Each node's metrics"


def manual_section(heading: str, page: str = "metrics") -> str:
    manual = (REPOSITORY / f"docs/reference/{page}.md").read_text()
    return manual.partition(f"## {heading}\n")[2].partition("\n## ")[0]


def first_column(heading: str, page: str = "metrics") -> set[str]:
    """The names in the table under a heading of the manual."""
    cells = re.findall(r"(?m)^\|[^|]*", manual_section(heading, page))
    return set(re.findall(r"`(\w+)`", "".join(cells)))


class Metrics:
    def __init__(self, administrator: Client, path: str = "/postern/metrics") -> None:
        self._client, self._path = administrator, path

    def text(self) -> str:
        answer = self._client.request("GET", self._path)
        assert answer.status == 200, answer
        return answer.text

    def series(self) -> dict[str, float]:
        """Each value, under its name and labels as they were written."""
        samples = (line.rpartition(" ") for line in self.text().splitlines() if line[0] != "#")
        return {series: float(value) for series, _, value in samples}

    def total(self, name: str, **labels: str) -> float:
        """The sum over the series of this name that have these labels."""
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        return sum(
            value
            for series, value in self.series().items()
            if series.partition("{")[0] == name and all(label in series for label in wanted)
        )

    def wait_for(self, expected: float, name: str, **labels: str) -> None:
        def reached() -> bool:
            assert (total := self.total(name, **labels)) == expected, total
            return True

        wait_until(f"{name} {labels} to be {expected}", reached)


class RequestLog:
    """An audit log or an access log. A line may come a moment after the response."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def lines(self, **fields: object) -> list[Any]:
        """Those so far that have these fields."""
        return [line for line in read_json_lines(self.path) if fields.items() <= line.items()]

    def wait_for(self, **fields: object) -> Any:
        return wait_until(f"a line with {fields}", lambda: self.lines(**fields))[0]

    def outcome(self, **fields: object) -> Any:
        """A request's last audit event."""
        return self.wait_for(stage="ResponseComplete", **fields)

    def stages(self, audit_id: str) -> list[str]:
        return [event["stage"] for event in self.lines(auditID=audit_id)]


def write_policy(path: Path, *rules: object, **fields: object) -> Path:
    policy: dict[str, object] = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}
    path.write_text(json.dumps(policy | fields))
    return path
