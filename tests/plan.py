"""Which test modules run, against which build, and in what order."""

import unittest
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.cluster.support import ClusterTest
from tests.harness.postern import REPOSITORY
from tests.worker import load

SUITES = ("e2e", "cluster")

# `make test` runs a module whole under ASan and UBSan, unless it is listed here with its builds.
# Each build has the names that select its tests; with none, all run.
_BUILDS: dict[str, dict[str, Sequence[str]]] = {
    # What crosses between threads runs under TSan, and the data path also as it is optimized.
    "e2e.tunnel.test_streams": {
        "asan": ("OneLoop", "PosternOnRemotedialer"),
        "tsan": ("TwoLoops",),
        "release": ("TwoLoops",),
    },
    "e2e.tunnel.test_streams_native": {"asan": (), "tsan": ("TwoLoops",)},
    "e2e.gateway.test_loops": {"asan": (), "tsan": ()},
    "e2e.nodes.test_join": {"asan": (), "tsan": ("TwoLoops",)},
    "cluster.ha.test_relay": {"asan": (), "tsan": ("PosternTest", "RemotedialerTest")},
    # A sanitizer would hide the bounds on memory.
    "e2e.gateway.test_overload": {"asan": (), "release": ()},
    # Only that build has postern-swarm.
    "e2e.server.test_crowd": {"release": ()},
    "e2e.server.test_soak_checks": {"release": ()},
    # Long scenarios, whose code other modules run under ASan.
    "cluster.routing.test_oldest_kubernetes": {"release": ()},
    "cluster.routing.test_mixed_cluster": {"release": ()},
    "cluster.server.test_short_certificates": {"release": ()},
    "cluster.ha.test_servers": {"release": ()},
}

# The longest start first, so that none is left to run alone.
_LONGEST = (
    "cluster.nodes.test_admission",
    "cluster.tenant.test_tenants",
    "cluster.ha.test_encryption",
    "e2e.tunnel.test_streams",
    "cluster.tenant.test_syncer",
    "cluster.ha.test_servers",
    "cluster.routing.test_mixed_cluster",
    "cluster.server.test_short_certificates",
    "cluster.tenant.test_tenant_proxy",
    "e2e.ha.test_ca_rotation",
    "e2e.nodes.test_waiting_room",
    "e2e.gateway.test_overload",
    "e2e.nodes.test_tokens",
)


@dataclass(frozen=True)
class Job:
    module: Path
    selected: Sequence[str]
    build: str  # A CMake preset, or empty for whatever POSTERN_BINARY names.
    runs_kubelets: bool

    @property
    def name(self) -> str:
        return _name_of(self.module) + (f".{self.build}" if self.build else "")


def plan(selectors: Sequence[str], every_build: bool) -> list[Job]:
    """A job for each module with a selected test, and with `every_build` for each of its builds."""
    names = [name for name in selectors if name not in SUITES]
    jobs = []
    for suite in [suite for suite in SUITES if suite in selectors] or SUITES:
        for module in sorted((REPOSITORY / "tests" / suite).rglob("test*.py")):
            if not (tests := list(_cases(load(module, names)))):
                continue
            kubelets = any(isinstance(test, ClusterTest) for test in tests)
            builds = _builds_for(module) if every_build else {"": names}
            jobs += [Job(module, chosen, build, kubelets) for build, chosen in builds.items()]
    return sorted(jobs, key=_rank)


def _builds_for(module: Path) -> dict[str, Sequence[str]]:
    builds = _BUILDS.get(_name_of(module), {"asan": ()})
    chosen = [name for names in builds.values() for name in names]
    for name in chosen:
        assert load(module, [name]).countTestCases(), f"{module} has no test named {name}"
    if all(builds.values()):
        everything = load(module, ()).countTestCases()
        assert load(module, chosen).countTestCases() == everything, f"some of {module} never runs"
    return builds


def _rank(job: Job) -> tuple[int, bool, bool]:
    name = _name_of(job.module)
    place = _LONGEST.index(name) if name in _LONGEST else len(_LONGEST)
    return place, not job.runs_kubelets, not name.startswith("cluster.")


def _name_of(module: Path) -> str:
    return ".".join(module.relative_to(REPOSITORY / "tests").with_suffix("").parts)


def _cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from _cases(test) if isinstance(test, unittest.TestSuite) else [test]
