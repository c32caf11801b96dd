"""However the program ends, nothing keeps running. Its tasks are held, so they would never end by themselves."""

import os
import signal

from clusters import ENGINES, Cluster
from product import wait_until_gone
from program import Program, cluster_timeout
from registry import on, on_spark_only_in_full


def start_endless_entry(cluster: Cluster, **settings: str) -> Program:
    program = Program(cluster, **settings)
    program.begin_held(*cluster.nodes)
    assert cluster.host.pids("omr-hub") and all(node.pids("omr-worker") for node in cluster.nodes)
    return program


@on_spark_only_in_full
def ctrl_c_cancels_the_job(cluster: Cluster) -> None:
    program = start_endless_entry(cluster)
    # A terminal signals the whole foreground group.
    os.killpg(program.process.pid, signal.SIGINT)
    assert program.status() == -signal.SIGINT
    cluster.wait_until_idle()


@on(*ENGINES, "ssh", full=["openmpi5", "mpich"])
def killed_program_leaves_nothing_running(cluster: Cluster) -> None:
    program = start_endless_entry(cluster)
    program.process.kill()
    assert program.status() == -signal.SIGKILL
    cluster.wait_until_idle()


@on_spark_only_in_full
def nodes_stop_when_the_host_vanishes(cluster: Cluster) -> None:
    start_endless_entry(cluster, OMR_NODE_TIMEOUT="6", OMR_CLUSTER_TIMEOUT=cluster_timeout(cluster))
    # As in a power cut, no connection is closed.
    cluster.host.cut()
    cluster.host.crash()
    wait_until_gone(cluster, cluster.nodes)
