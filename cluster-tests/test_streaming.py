"""Datasets far larger than the workers' memory stream through it."""

import tempfile

import benchmarks
import memory
from clusters import Cluster
from machines import HANG_SECONDS, wait_for
from product import Run
from registry import on
from sandbox import CHECKOUT

MIB = 1 << 20
PROGRAM_MIB = 100


def check_inner_product(cluster: Cluster, data_mib: int, worker_mib: int, **settings: str) -> None:
    size = data_mib * MIB // 16
    run = Run(cluster, benchmarks.build("inner_product", size), OMR_WORKER_MEMORY=f"{worker_mib}M", **settings)
    peaks = memory.Peaks(cluster.host)
    wait_for("the program to end", lambda: peaks.sample() or run.process.poll() is not None, seconds=8 * HANG_SECONDS)
    benchmarks.check(run, "inner_product", size)
    program, workers = peaks.program // MIB, [peak // MIB for peak in peaks.workers.values()]
    print(f"measured: over {data_mib} MiB, the program held {program} MiB and its workers {workers}")
    assert len(workers) >= 2, "the workers were not seen"
    assert max(workers) < worker_mib
    assert 0 < program < PROGRAM_MIB


@on("processes+folder", "processes+s3", full=["processes+hdfs"])
def inner_product_stays_within_its_memory(cluster: Cluster) -> None:
    check_inner_product(cluster, data_mib=768, worker_mib=128)


@on(full=["processes+folder"])
def inner_product_of_8_gib_stays_within_its_memory(cluster: Cluster) -> None:
    # The sandbox's own folders are in memory.
    with tempfile.TemporaryDirectory(prefix="store-", dir=CHECKOUT / "target") as store:
        check_inner_product(cluster, data_mib=8192, worker_mib=512, OMR_STORE=store)
