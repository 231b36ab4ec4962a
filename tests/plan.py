"""Which test modules run, against which build, and in what order."""

import unittest
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tests.cluster.support import ClusterTest
from tests.harness.postern import REPOSITORY
from tests.harness.scenarios import is_long
from tests.worker import load

Length = Literal["short", "long", "any"]

# The build on which `make test` runs a suite's modules, but for those that are listed below.
_USUAL_BUILD = {"e2e": "asan", "cluster": "release"}
SUITES = tuple(_USUAL_BUILD)

# These reach the code that needs an API server, which the unit tests and e2e cannot.
_SANITIZED_CLUSTER_MODULES = (
    "cluster.api_cache.test_differential",
    "cluster.cli.test_kubeconfigs",
    "cluster.gateway.test_audit",
    "cluster.gateway.test_failover",
    "cluster.gateway.test_fairness",
    "cluster.gateway.test_headers",
    "cluster.gateway.test_reviews",
    "cluster.gateway.test_shared_watches",
    "cluster.ha.test_rotation_guards",
    "cluster.ha.test_rotation_spread",
    "cluster.ha.test_servers_joining",
    "cluster.nodes.test_admission",
    "cluster.nodes.test_firewall",
    "cluster.nodes.test_host_checks",
    "cluster.nodes.test_quarantine",
    "cluster.podnet.test_packets",
    "cluster.routing.test_konnectivity_tokens",
    "cluster.routing.test_oldest_kubernetes",
    "cluster.store.test_deferred_claims",
    "cluster.tenant.test_syncer",
    "cluster.tenant.test_tenant_kinds",
    "cluster.tenant.test_tenant_proxy",
)

# Each build has the names that select its tests, or one of these two.
_ALL = ()
_THE_REST = ("the tests that no other build runs",)
_BUILDS: dict[str, dict[str, Sequence[str]]] = {
    **{module: {"asan": _ALL} for module in _SANITIZED_CLUSTER_MODULES},
    # What crosses between threads runs under TSan, and the data path also as it is optimized.
    "e2e.tunnel.test_streams": {
        "asan": _THE_REST,
        "tsan": ("TwoLoops",),
        "release": ("PosternTwoLoopsTest.test_bulk", "PosternTwoLoopsTest.test_ended_streams"),
    },
    "e2e.tunnel.test_streams_native": {"asan": _THE_REST, "tsan": ("TwoLoops",)},
    "e2e.gateway.test_loops": {"asan": _ALL, "tsan": _ALL},
    "e2e.nodes.test_join": {"asan": _ALL, "tsan": ("TwoLoops",)},
    "cluster.ha.test_relay": {"asan": _THE_REST, "tsan": ("PosternTest", "RemotedialerTest")},
    # A sanitizer would hide the bounds on memory.
    "e2e.gateway.test_overload": {"asan": _THE_REST, "release": ("a_flood_of_any_kind",)},
    "e2e.server.test_memory": {"release": _ALL},
    # Only that build has postern-swarm.
    "e2e.server.test_crowd": {"release": _ALL},
    "e2e.server.test_soak_checks": {"release": _ALL},
    # These repeat thousands of times what other tests do under ASan.
    "e2e.nodes.test_waiting_room": {"asan": _THE_REST, "release": ("the_room_is_bounded",)},
    "e2e.server.test_stated_limits": {"asan": _THE_REST, "release": ("a_list_that", "4096")},
    "e2e.tunnel.test_konnectivity_packets": {"asan": _THE_REST, "release": ("4096",)},
    "e2e.tunnel.test_remotedialer": {"asan": _THE_REST, "release": ("4096",)},
    "e2e.tunnel.test_ssh": {"asan": _THE_REST, "release": ("4096",)},
}

# Each test of these needs those before it, so all run whenever the long scenarios do.
_STORIES = ("cluster.ha.test_encryption",)

# Real kubelets start first, as only a few clusters run at once. Then the modules that take longest,
# so that none is left to run alone.
_LONGEST = (
    "cluster.nodes.test_admission",
    "cluster.tenant.test_tenants",
    "cluster.api_cache.test_offline_site",
    "cluster.podnet.test_two_sites",
    "cluster.routing.test_mixed_cluster",
    "cluster.ha.test_servers",
    "cluster.server.test_short_certificates",
    "cluster.ha.test_encryption",
    "e2e.tunnel.test_streams",
    "cluster.tenant.test_syncer",
    "e2e.ha.test_ca_rotation",
    "e2e.gateway.test_overload",
    "e2e.cli.test_status_page",
    "e2e.tunnel.test_remotedialer",
    "e2e.tunnel.test_silence",
    "e2e.tunnel.test_ssh",
    "e2e.tunnel.test_streams_native",
)


@dataclass(frozen=True)
class Job:
    module: Path
    selected: Sequence[str]  # The tests' IDs.
    build: str  # A CMake preset, or empty for whatever POSTERN_BINARY names.
    runs_kubelets: bool

    @property
    def name(self) -> str:
        return _name_of(self.module) + (f".{self.build}" if self.build else "")


def plan(selectors: Sequence[str], every_build: bool, length: Length) -> list[Job]:
    """A job for each module with a selected test, and with `every_build` for each of its builds."""
    names = [name for name in selectors if name not in SUITES]
    jobs = []
    for suite in [suite for suite in SUITES if suite in selectors] or SUITES:
        for module in sorted((REPOSITORY / "tests" / suite).rglob("test*.py")):
            tests = [test for test in _named(module, names) if _fits(test, module, length)]
            kubelets = any(isinstance(test, ClusterTest) for test in tests)
            builds = _builds_for(module) if every_build else {"": _ids(module, _ALL)}
            for build, ids in builds.items():
                if chosen := [test.id() for test in tests if test.id() in ids]:
                    jobs.append(Job(module, chosen, build, kubelets))
    return sorted(jobs, key=_rank)


def _fits(test: unittest.TestCase, module: Path, length: Length) -> bool:
    if length == "long":
        return is_long(test) or _name_of(module) in _STORIES
    return length == "any" or not is_long(test)


def _builds_for(module: Path) -> dict[str, set[str]]:
    suite, _, _ = _name_of(module).partition(".")
    builds = _BUILDS.get(_name_of(module), {_USUAL_BUILD[suite]: _ALL})
    rest = _ids(module, _ALL)
    for name in (name for names in builds.values() if names != _THE_REST for name in names):
        assert (chosen := _ids(module, [name])), f"{module} has no test named {name}"
        rest -= chosen
    assert {_ALL, _THE_REST} & set(builds.values()), f"some of {module} may never run"
    return {key: rest if each == _THE_REST else _ids(module, each) for key, each in builds.items()}


def _ids(module: Path, names: Sequence[str]) -> set[str]:
    return {test.id() for test in _named(module, names)}


def _named(module: Path, names: Sequence[str]) -> Iterator[unittest.TestCase]:
    return _cases(load(module, [f"*{name}*" for name in names]))


def _rank(job: Job) -> tuple[bool, int, bool]:
    name = _name_of(job.module)
    place = _LONGEST.index(name) if name in _LONGEST else len(_LONGEST)
    return not job.runs_kubelets, place, not name.startswith("cluster.")


def _name_of(module: Path) -> str:
    return ".".join(module.relative_to(REPOSITORY / "tests").with_suffix("").parts)


def _cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from _cases(test) if isinstance(test, unittest.TestSuite) else [test]
