"""Faults that no retry can mend end in one clear message."""

import re
import signal

import workload
from clusters import Cluster
from machines import send
from product import wait_until_gone
from program import NOT_STRICT, Program, cluster_timeout
from registry import on, on_every_engine, on_spark_only_in_full


def lose_every_node(cluster: Cluster, **settings: str) -> Program:
    program = Program(cluster, OMR_CLUSTER_TIMEOUT=cluster_timeout(cluster), **settings)
    program.enter_until_on(*cluster.nodes)
    # Most of the entry's tasks are done by then. Their changes must not reach the host as well.
    last = workload.ROWS - 1
    workload.order(f"hold-{last}", *cluster.nodes)
    program.begin()
    program.wait_for("the last task", lambda: last in program.started_rows(*cluster.nodes))
    for node in cluster.nodes:
        node.crash()
    return program


def start_out_of_reach(cluster: Cluster, **settings: str) -> Program:
    for node in cluster.nodes:
        node.cut()
    program = Program(cluster, OMR_CLUSTER_TIMEOUT="5", **settings)
    program.begin()
    return program


def check_host_takes_over(program: Program) -> None:
    stats = program.end()
    assert stats["engine"] == "threads" and stats["fallback"], stats
    assert sorted(program.started_rows(program.cluster.host)) == list(range(workload.ROWS))
    # A region that fell back is tried on the engine again, which must not repeat the warning.
    for _ in range(4):
        assert program.enter(pause=0)["engine"] == "threads"
    program.finish(fell_back=True)
    assert re.findall(r"\[OMR\d+\]", program.stderr()) == ["[OMR307]"]


def check_stops_with(message: str, program: Program) -> None:
    assert program.status() > 0
    assert re.findall(r"\[OMR\d+\]", program.stderr()) == [f"[{message}]"]
    assert not program.started_rows(program.cluster.host)
    # Nothing that the failed entry printed may appear.
    program.check_output(program.entries - 1)
    wait_until_gone(program.cluster)


@on_spark_only_in_full
def lost_cluster_leaves_the_work_to_the_host(cluster: Cluster) -> None:
    check_host_takes_over(lose_every_node(cluster, **NOT_STRICT))


@on_spark_only_in_full
def lost_cluster_stops_a_strict_program(cluster: Cluster) -> None:
    check_stops_with("OMR307", lose_every_node(cluster))


@on_spark_only_in_full
def unreachable_cluster_leaves_the_work_to_the_host(cluster: Cluster) -> None:
    program = start_out_of_reach(cluster, **NOT_STRICT)
    check_host_takes_over(program)
    assert str(program.log) in program.stderr()


@on_every_engine
def unreachable_cluster_stops_a_strict_program(cluster: Cluster) -> None:
    program = start_out_of_reach(cluster)
    check_stops_with("OMR307", program)
    assert str(program.log) in program.stderr()


@on("mpi")
def killed_hub_costs_only_time(cluster: Cluster) -> None:
    program = Program(cluster, **NOT_STRICT)
    program.enter_until_on(*cluster.nodes)
    with program.in_mid_entry():
        (hub,) = cluster.host.pids("omr-hub")
        send([hub], signal.SIGKILL)
    stats = program.end()
    assert stats["fallback"] or stats["retries"], stats
    program.enter()
    program.finish(fell_back=True)
    cluster.wait_until_idle()


def check_hopeless_task(cluster: Cluster, fate: str) -> None:
    row = 29
    program = Program(cluster)
    program.enter_until_on(*cluster.nodes)
    workload.order(f"{fate}-{row}", *cluster.nodes)
    program.begin()
    check_stops_with("OMR303", program)
    for pattern in (re.escape(workload.REGION), rf"iterations? {row}\b", r"node[12]"):
        assert re.search(pattern, program.stderr()), f"the message lacks {pattern}"
    attempts = program.started_rows(*cluster.nodes).count(row)
    assert 2 <= attempts <= 16, attempts


@on_spark_only_in_full
def task_that_always_crashes_is_named(cluster: Cluster) -> None:
    check_hopeless_task(cluster, "crash")


@on_spark_only_in_full
def task_that_is_always_killed_is_named(cluster: Cluster) -> None:
    check_hopeless_task(cluster, "kill")
