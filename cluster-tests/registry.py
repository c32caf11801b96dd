"""Marks functions as tests. Each gets a fresh cluster of every engine that it names."""

from collections.abc import Callable

from clusters import ENGINES, Cluster

Test = Callable[[Cluster], None]
TESTS: dict[str, Test] = {}


def on(*engines: str) -> Callable[[Test], Test]:
    def register(test: Test) -> Test:
        TESTS.update({f"{engine}/{test.__name__}": test for engine in engines})
        return test

    return register


on_every_engine = on(*ENGINES)
