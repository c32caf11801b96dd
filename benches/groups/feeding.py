"""How fast data reaches a mapper: over a link, from a folder, and from a store on several nodes."""

import json
import os
from functools import partial
from pathlib import Path

import build
import catalogue
import references
import rivals
from bench import STORE, Bench, Group, empty_store
from catalogue import Workload
from launch import BenchError
from places import HERE, Layout, Place
from race import race
from rivals import OpenMr, Rival, Sample
from rows import Row, at_least

LINK = Layout("mpi", nodes=1, megabits=1000)
# Slow enough that two cores can fill four of them.
STORE_LINKS = Layout("mpi", "s3", nodes=4, megabits=400)


def iperf(cluster: Place, size: int) -> Sample:
    """The time for `size` bytes at the rate that arrived."""
    run = cluster.run(["iperf3", "--client", "node1", "--json", "--bytes", str(size)], {})
    return Sample(8 * size / json.loads(run.stdout)["end"]["sum_received"]["bits_per_second"], run)


def link(bench: Bench) -> list[Row]:
    workload, cluster = catalogue.empty_mapper(256), bench.cluster(LINK)
    size = 8 * workload.size(bench)
    own = OpenMr(bench, workload, "mpi", cluster, nodes=1)
    samples = race(bench, workload, {"mpi": own, "iperf3": partial(iperf, cluster, size)})
    return [samples.speed(f"{size >> 20} MiB over 1 Gbit/s with TLS, against iperf3", "mpi", ["iperf3"], at_least(0.9))]


def store_factors(bench: Bench, mebibytes: int, place: Place, stride: int) -> Workload:
    """Stores two datasets of this size in all, and returns the workload that reads them."""
    sizes = mebibytes << 16, 1 << 21
    OpenMr(bench, Workload("inner_product.c", *sizes, datasets=True), "threads", place)()
    return Workload("stored_product.c", *sizes, macros=(f"STRIDE={stride}",), datasets=True)


def evict(files: list[Path]) -> None:
    for file in files:
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def folder(cached: bool, bench: Bench) -> list[Row]:
    workload = store_factors(bench, 1024, HERE, references.PAGE_WORDS)
    packs = sorted(STORE.glob("datasets/*/packs/*"))
    reader = rivals.plain([build.file_reader(), *packs])

    def read() -> Sample:
        sample = reader()
        if sample.checksum != sum(pack.stat().st_size for pack in packs):
            raise BenchError("the files were not read whole")
        return Sample(sample.seconds, sample.run)

    def from_disk(rival: Rival) -> Sample:
        evict(packs)
        return rival()

    own = {engine: OpenMr(bench, workload, engine, keep_store=True) for engine in ("threads", "processes")}
    readers: dict[str, Rival] = {**own, "reading": read}
    read()
    samples = race(bench, workload, readers if cached else {name: partial(from_disk, r) for name, r in readers.items()})
    empty_store()
    what = f"{workload.size(bench) >> 16} MiB in a folder, {'cached' if cached else 'not cached'}"
    return [samples.speed(f"{what}, on `{engine}`", engine, ["reading"], at_least(0.8)) for engine in own]


def nodes(bench: Bench) -> list[Row]:
    cluster = bench.cluster(STORE_LINKS)
    workload = store_factors(bench, 256, cluster, 1).waiting_for_nodes()
    counts = {"1 node": 1, "2 nodes": 2, "4 nodes": 4}
    own = {
        name: OpenMr(bench, workload, "mpi", cluster, nodes=count, settings={"OMR_WORKERS": str(count)})
        for name, count in counts.items()
    }
    samples = race(bench, workload, own)
    return [
        samples.speed(f"inner product on {name}, against 1", name, ["1 node"], goal)
        for name, goal in (("2 nodes", None), ("4 nodes", at_least(3.6)))
    ]


GROUP = Group(
    "Feeding a mapper",
    "The empty mapper reads one word in each page, in the first entry to touch its input. A folder's files are also "
    "read plainly, on the same cores. The inner product's nodes each have a link of "
    f"{STORE_LINKS.megabits} Mbit/s to MinIO.",
    {"link": link, "nodes": nodes, "folder": partial(folder, True), "folder-cold": partial(folder, False)},
)
