"""What every measurement is given: the options of the run, its folders, and a cluster when it asks for one."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from places import CHECKOUT, Cluster, Layout
from rows import Row

MIB = 1 << 20
OUT = CHECKOUT / "target/bench"
SCRATCH = OUT / "scratch"
STORE = SCRATCH / "store"


@dataclass
class Bench:
    binaries: Path
    rounds: int
    java_rounds: int  # each of which starts two Spark applications
    quick: bool
    _cluster: Cluster | None = None

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def cluster(self, layout: Layout) -> Cluster:
        """Measurements that follow each other share one."""
        if not self._cluster or self._cluster.layout != layout:
            self.stop_cluster()
            self._cluster = Cluster(layout)
        return self._cluster

    def stop_cluster(self) -> None:
        if self._cluster:
            self._cluster.close()
        self._cluster = None


def empty_store() -> None:
    shutil.rmtree(STORE, ignore_errors=True)


Case = Callable[[Bench], list[Row] | str]  # rows, or Markdown of its own


class Group(NamedTuple):
    title: str
    method: str
    cases: dict[str, Case]
    slow: frozenset[str] = frozenset()  # cases that run only when they are named, or with --all
