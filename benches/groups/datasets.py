"""Workloads whose arrays are in a store, against the same arrays in memory."""

from functools import partial

import rivals
from bench import Bench, Group
from catalogue import WORKLOADS
from race import race
from rows import Row

ENGINES = ("threads", "processes")


def measure(name: str, bench: Bench) -> list[Row]:
    workload = WORKLOADS[name].in_store()
    own = {engine: rivals.OpenMr(bench, workload, engine) for engine in ENGINES}
    samples = race(bench, workload, {**own, "clang": rivals.native(bench, workload)})
    return [samples.speed(f"{name} on `{engine}`", engine, ["clang"]) for engine in ENGINES]


GROUP = Group(
    "Datasets in a folder against native OpenMP in memory",
    "An earlier region has written the inputs. Only OpenMR stores and syncs its output, so these rows have no goal.",
    {name: partial(measure, name) for name in ("vector-add", "inner-product", "matrix-vector", "matrix-matrix", "aes")},
)
