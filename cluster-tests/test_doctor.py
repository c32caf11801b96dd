"""`omr doctor` on real clusters."""

import re

import gateway
from clusters import Cluster
from product import BIN
from registry import on


def doctor(cluster: Cluster, **settings: str) -> str:
    return cluster.client.output("sh", "-c", f"{BIN}/omr doctor; echo status $?", env=cluster.client_env | settings)


@on("mpi+s3", full=["spark+s3"])
def doctor_lists_the_nodes_and_tries_the_store(cluster: Cluster) -> None:
    said = doctor(cluster)
    for node in cluster.nodes:
        assert re.search(rf"{node.name}\S* .* x86-64\S* +\d+ MB/s", said), said
    assert re.search(r"ok +store +tasks wrote a dataset to s3:.*\nstatus 0", said), said
    assert cluster.store.names("datasets") == []

    said = doctor(cluster, AWS_SECRET_ACCESS_KEY="wrong")
    assert re.search(r"(?s)FAILED +store .*check AWS_ACCESS_KEY_ID.*ok +engine.*status 1", said), said


@on("slurm+gateway")
def doctor_names_a_gateway_that_would_ask(cluster: Cluster) -> None:
    cluster.client.path(gateway.KNOWN_HOSTS).write_text("")
    said = doctor(cluster)
    assert re.search(r"(?s)FAILED +gateway .*accept its key.*skipped engine.*status 1", said), said
