"""Marks the tests that `make soak` runs, and `make test` leaves out.

Mark only a test whose promise or code path another test still holds in CI.
"""

import unittest
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=Callable[..., object])
Class = TypeVar("Class", bound=type[unittest.TestCase])

_marked: set[object] = set()
_spared: set[tuple[object, str]] = set()


def long_scenario(test_or_class: T) -> T:
    """A test is marked in every class that has it. A class's mark does not pass to subclasses."""
    _marked.add(test_or_class)
    return test_or_class


def long_scenarios_but(*words: str) -> Callable[[Class], Class]:
    """Marks a class, but for the tests with one of `words` in their name."""

    def mark(cls: Class) -> Class:
        for word in words:
            names = [name for name in unittest.TestLoader().getTestCaseNames(cls) if word in name]
            assert names, f"{cls.__name__} has no test named {word}"
            _spared.update((cls, name) for name in names)
        return long_scenario(cls)

    return mark


def is_long(test: unittest.TestCase) -> bool:
    cls, name = type(test), test.id().rpartition(".")[2]
    return getattr(cls, name, None) in _marked or (cls in _marked and (cls, name) not in _spared)
