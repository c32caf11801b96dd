"""Spark and Slurm against MPI, and Spark against Java."""

from dataclasses import replace
from functools import partial

import rivals
from bench import Bench, Case, Group
from catalogue import FIVE_SECONDS, WORKLOADS, Workload, with_contracts
from places import CORES, Layout
from race import race
from rows import Goal, Row, at_least

LAYOUTS = {"spark": Layout("spark", "folder"), "slurm": Layout("slurm"), "mpi": Layout("mpi")}
LONG = with_contracts(FIVE_SECONDS)


def fastest_mpi(name: str, workload: Workload, bench: Bench) -> str:
    """A short trial picks the build, since every long run is costly."""
    short = replace(workload, full_size=WORKLOADS[name.removesuffix("-fast")].full_size)
    builds = rivals.mpis(bench, short)
    return race(bench, short, builds, rounds=1).fastest(builds)


def against_mpi(engine: str, name: str, bench: Bench) -> list[Row]:
    workload = LONG[name]
    peer = fastest_mpi(name, workload, bench)
    own = rivals.OpenMr(bench, workload, engine, bench.cluster(LAYOUTS[engine]), nodes=bench.size(CORES, 0))
    samples = race(bench, workload, {engine: own, peer: rivals.mpis(bench, workload)[peer]})
    return [samples.speed(f"{name}, against MPI", engine, [peer], at_least(0.90))]


def against_java(name: str, workload: Workload, goal: Goal | None, bench: Bench) -> list[Row]:
    cluster = bench.cluster(LAYOUTS["spark"])
    own, java = rivals.OpenMr(bench, workload, "spark", cluster), rivals.java(bench, workload, cluster)
    samples = race(bench, workload, {"spark": own, "Java": java}, bench.java_rounds)
    return [samples.speed(f"{name}, against Java", "spark", ["Java"], goal)]


def long_cases(engine: str) -> dict[str, Case]:
    return {name: partial(against_mpi, engine, name) for name in LONG}


METHOD = "Two nodes of one core run a warm entry of about 5 s. MPI has the same two cores, and shared memory."
# The least and the most data stand for the rest.
SLOW = frozenset(LONG) - {"pi", "matmul"}
SLURM = Group("Slurm against MPI", METHOD, long_cases("slurm"), SLOW)
SPARK = Group(
    "Spark against MPI and Java",
    f"{METHOD} The Java kernels run on the same cluster, in shorter entries after as many warm-ups. For AES, Java keeps its data in "
    "the executors' memory, and OpenMR in a folder in memory.",
    {
        **long_cases("spark"),
        "java-pi": partial(against_java, "pi", replace(LONG["pi"], full_size=60_000), at_least(3)),
        "java-aes": partial(against_java, "aes", replace(WORKLOADS["aes"].in_store(), warm_ups=2), None),
    },
    SLOW,
)
