"""Loops that use files and leave allocations, on workers, against the same source as plain OpenMP."""

from functools import partial

import build
import rivals
from bench import Bench, Group
from catalogue import Workload
from race import race
from rows import TIME, Row, at_most, duration, ratios

WORKLOADS = {"per-file": Workload("per_file.c", 2500, 50), "allocating": Workload("allocating.c", 500, 10)}


def measure(name: str, workload: Workload, bench: Bench) -> list[Row]:
    contenders: dict[str, rivals.Rival] = {
        "processes": rivals.OpenMr(bench, workload, "processes", settings={"OMR_WORKERS": "2"}),
        "OpenMP": rivals.plain([build.openmp(bench, workload, build.CLANG)]),
    }
    samples = race(bench, workload, contenders)
    detail = ", ".join(f"{rival} {duration(samples.times(rival))}" for rival in contenders)
    return [Row(name, ratios(samples.times("processes"), samples.times("OpenMP")), TIME, at_most(1.15), detail)]


GROUP = Group(
    "Files and allocations on two workers, against plain OpenMP",
    "A warm entry on both cores, which the host shares with its workers, so its time bounds the CPU time of all three. "
    "`per-file` reads 200 files and writes as many. `allocating` frees 20,000 rows of the host's, and leaves new ones.",
    {name: partial(measure, name, workload) for name, workload in WORKLOADS.items()},
)
