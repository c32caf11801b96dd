"""Marks functions as tests. Each gets a fresh cluster of every setup that it names, as ENGINE[+STORE][+gateway]."""

from collections.abc import Callable, Sequence

from clusters import ENGINES, Cluster

Test = Callable[[Cluster], None]
TESTS: dict[str, Test] = {}
FULL_ONLY: set[str] = set()


def on(*setups: str, full: Sequence[str] = ()) -> Callable[[Test], Test]:
    """The setups in `full` cost too much to run on every change."""

    def register(test: Test) -> Test:
        TESTS.update({f"{setup}/{test.__name__}": test for setup in (*setups, *full)})
        FULL_ONLY.update(f"{setup}/{test.__name__}" for setup in full)
        return test

    return register


on_every_engine = on(*ENGINES)
# For what Spark handles with the other engines' code, or as in a case that always runs.
on_spark_only_in_full = on("slurm", "mpi", full=["spark"])
