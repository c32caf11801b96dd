"""`processes` against MPI, `omp target` and native OpenMP."""

from functools import partial

import rivals
from bench import Bench, Case, Group
from catalogue import FIVE_SECONDS, WORKLOADS, Workload, with_contracts
from race import race
from rows import Goal, Row, at_least

OWN, TARGET = "processes", "omp target"


def against_mpi(name: str, workload: Workload, bench: Bench) -> list[Row]:
    balanced = rivals.mpis(bench, workload)
    static = rivals.mpis(bench, workload, ["blocks"]) if name == "alignment" else {}
    own, target = rivals.OpenMr(bench, workload, OWN), rivals.target(bench, workload)
    samples = race(bench, workload, {OWN: own, **balanced, **static, TARGET: target})
    return [
        samples.speed(f"{name}, against MPI", OWN, balanced, at_least(0.95)),
        *([samples.speed(f"{name}, against MPI's static split", OWN, static, at_least(1.2))] if static else []),
        samples.speed(f"{name}, against `omp target`", OWN, [TARGET]),
    ]


def against_native(what: str, workload: Workload, goal: Goal | None, bench: Bench) -> list[Row]:
    natives = rivals.natives(bench, workload)
    samples = race(bench, workload, {OWN: rivals.OpenMr(bench, workload, OWN), **natives})
    return [samples.speed(f"{what}, against native OpenMP", OWN, natives, goal)]


COMPUTE_BOUND = with_contracts({name: WORKLOADS[name] for name in FIVE_SECONDS})
LOOKUPS = WORKLOADS["lookups"]
CASES: dict[str, Case] = {
    **{name: partial(against_mpi, name, workload) for name, workload in COMPUTE_BOUND.items()},
    "lookups": partial(against_native, "lookups", LOOKUPS, at_least(0.85)),
    "lookups-cold": partial(against_native, "lookups in a changed table", LOOKUPS.defining("COLD"), at_least(0.85)),
    **{name: partial(against_native, name, WORKLOADS[name], None) for name in ("smith-waterman", "stencil")},
}
GROUP = Group(
    "`processes` against its peers",
    "MPI runs over shared memory, and the fastest of its builds counts. Its root holds the input before the clock "
    "starts and the result when it stops, as the host does with `omp target` and OpenMR.",
    CASES,
    frozenset({"stencil"}),
)
