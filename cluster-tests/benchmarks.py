"""Runs the benchmark workloads over datasets, and holds their results against benches/references.py."""

import sys
from pathlib import Path

import product
from clusters import Cluster
from product import Run
from program import WrongResultError
from sandbox import CHECKOUT

sys.path.append(str(CHECKOUT / "benches"))
import references

checksum, ciphertext = references.checksum, references.ciphertext


def build(name: str, size: int) -> Path:
    return product.build(CHECKOUT / f"benches/workloads/{name}.c", SIZE=size)


def check(run: Run, name: str, size: int) -> int:
    """Waits for a workload to print the right checksum, and returns that."""
    printed, expected = int(run.succeed().split()[1], 16), references.CHECKSUMS[f"{name}.c"](size)
    if printed != expected:
        raise WrongResultError(f"{name} printed {printed:x} for {expected:x}")
    return expected


def run(cluster: Cluster, name: str, size: int) -> tuple[Run, int]:
    started = Run(cluster, build(name, size))
    return started, check(started, name, size)
