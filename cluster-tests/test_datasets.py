"""Datasets are right in every store, and their bytes do not pass through the host."""

import re
from array import array

import benchmarks
import product
from clusters import Cluster
from product import Run
from program import NOT_STRICT
from registry import on
from sandbox import WORK
from stores import STORES

# Where they can be, the sizes are odd, so that tasks share blocks.
SIZES = {
    "vector_add": 1_500_007,
    "inner_product": 1_500_007,
    "matrix_vector": 1201,
    "matrix_matrix": 768,
    "aes": 400_009,
}


@on(*(f"processes+{store}" for store in STORES), "slurm+s3", full=["slurm+folder", "mpi+hdfs", "spark+s3"])
def workloads_are_right(cluster: Cluster) -> None:
    for name, size in SIZES.items():
        _, checksum = benchmarks.run(cluster, name, size)
        # What a later program reads must be right too.
        if name == "aes":
            same = product.fetch(cluster, "result") == benchmarks.ciphertext(size)
            assert same, "the dataset differs from OpenSSL's ciphertext"
        elif name != "inner_product":
            stored = array("Q" if name == "vector_add" else "d", product.fetch(cluster, "result"))
            assert benchmarks.checksum(map(int, stored)) == checksum, name
    assert cluster.store.names("datasets/result"), "the dataset is not in this store"
    product.wait_until_gone(cluster)


@on("slurm+s3", full=["hadoop", "spark+hdfs", "slurm+hdfs", "hadoop+s3", "slurm+s3+gateway"])
def data_bypasses_the_host(cluster: Cluster) -> None:
    size = 20_000_003
    volume = 2 * 8 * size
    run, _ = benchmarks.run(cluster, "inner_product", size)
    moved = sum(stats["bytes_in"] + stats["bytes_out"] for stats in run.stats())
    host, store = cluster.client.traffic(), cluster.server.traffic()
    print(f"measured: of {volume >> 20} MiB, {moved >> 10} KiB in the statistics, {host >> 20} MiB on the host's link")
    assert store > volume, "the data did not travel"
    assert moved < volume / 100, run.stats()
    # The link also carries OpenMR's own programs to the nodes.
    assert host < volume / 4


@on("processes+s3")
def refused_credentials_are_named(cluster: Cluster) -> None:
    size = 1000
    benchmarks.run(cluster, "inner_product", size)
    before = cluster.store.contents("datasets")
    wrong = {"AWS_SECRET_ACCESS_KEY": "a-mistyped-secret"}, {"AWS_ACCESS_KEY_ID": "nobody"}
    for settings in wrong:
        run = Run(cluster, WORK / "inner_product", **settings)
        run.fail_with("OMR312", r"(first|second)-factor", r"(?i)credentials")
        assert not re.search(f"a-mistyped-secret|{cluster.store.secret}", run.stderr())
    assert before and cluster.store.contents("datasets") == before


@on(full=["slurm+s3+gateway"])
def refused_credentials_stop_staging_first(cluster: Cluster) -> None:
    program, wrong = benchmarks.build("inner_product", 1000), {"AWS_SECRET_ACCESS_KEY": "a-mistyped-secret"}
    Run(cluster, program, **wrong).fail_with("OMR307", r"(?i)credentials")
    # The host's threads take over, and then fail on a dataset.
    run = Run(cluster, program, **wrong, **NOT_STRICT)
    assert run.status() == 1
    assert re.findall(r"\[(OMR\d+)\]", run.stderr()) == ["OMR307", "OMR312"]
    assert re.search(r"(first|second)-factor.*credentials.*OMR312", run.stderr())


@on("slurm+folder", full=["mpi+folder", "spark+folder"])
def folder_that_nodes_do_not_see_is_named(cluster: Cluster) -> None:
    private = WORK / "private-store"
    run = Run(cluster, benchmarks.build("inner_product", 100_000), OMR_STORE=str(private))
    run.fail_with("OMR312", r"(first|second)-factor", re.escape(str(private)), r"node[12]", r"(?i)shared|\bsee")
    assert run.stdout() == ""
    assert not any(node.path(private).exists() for node in cluster.nodes), "a node made a store of its own"
    product.wait_until_gone(cluster)
