"""`threads` against native OpenMP."""

from functools import partial

import rivals
from bench import Bench, Group
from catalogue import WORKLOADS, Workload, with_contracts
from race import race
from rows import Row, at_least


def measure(name: str, workload: Workload, bench: Bench) -> list[Row]:
    natives = rivals.natives(bench, workload)
    samples = race(bench, workload, {"threads": rivals.OpenMr(bench, workload, "threads"), **natives})
    return [samples.speed(name, "threads", natives, at_least(0.97))]


GROUP = Group(
    "`threads` against the faster native OpenMP",
    "All rivals keep their arrays in memory. A name that ends in `-fast` has `-ffp-contract=fast`, and the others `off`.",
    {name: partial(measure, name, workload) for name, workload in with_contracts(WORKLOADS).items()},
)
