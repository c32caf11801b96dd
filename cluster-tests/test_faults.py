"""A node fails, lags or joins in the middle of an entry, and the result keeps its bits."""

import signal
from collections.abc import Callable

import workload
from clusters import Cluster
from machines import Machine, send
from program import Program, tasks_on
from proxy import TO_HOST, TO_NODE, Proxy
from registry import on, on_every_engine, on_spark_only_in_full

IMPATIENT = {"OMR_NODE_TIMEOUT": "6"}


def kill(pids: list[int]) -> None:
    assert pids, "there is nothing to kill"
    send(pids, signal.SIGKILL)


def disturb(cluster: Cluster, fault: Callable[[Machine], None], **settings: str) -> tuple[Program, dict]:
    """Strikes the first node inside a task, after an entry has filled its cache. Returns when that entry is over."""
    program = Program(cluster, **settings)
    program.enter_until_on(*cluster.nodes)
    with program.in_mid_entry():
        fault(cluster.nodes[0])
    stats = program.end()
    assert len(program.started_rows(*cluster.nodes)) > workload.ROWS, "no iteration ran again"
    assert stats["retries"] + stats["copies"] > 0, stats
    return program, stats


def recover(program: Program) -> None:
    program.enter_until_on(*program.cluster.nodes)
    program.finish()


@on_spark_only_in_full
def killed_worker(cluster: Cluster) -> None:
    program, stats = disturb(cluster, lambda node: kill(node.pids("omr-worker")))
    assert stats["retries"] > 0, stats
    recover(program)


@on_spark_only_in_full
def killed_node_process(cluster: Cluster) -> None:
    program, stats = disturb(cluster, lambda node: kill(node.pids("omr-node")))
    assert stats["retries"] > 0, stats
    recover(program)


@on("spark")
def killed_executor(cluster: Cluster) -> None:
    program, stats = disturb(cluster, lambda node: kill(cluster.launchers(node)))
    assert stats["retries"] > 0, stats
    recover(program)


@on("slurm", "mpi")
def killed_launcher(cluster: Cluster) -> None:
    program = Program(cluster)
    program.enter_until_on(*cluster.nodes)
    node = cluster.nodes[0]
    with program.in_mid_entry():
        victims = cluster.launchers(node)
        kill(victims)
    program.end()
    program.enter_until_on(*cluster.nodes)
    # The node may keep working without its launcher or get a new one, but must not end up with two workers.
    program.wait_for("a single worker", lambda: len(node.pids("omr-worker")) == 1)
    assert not set(victims) & set(cluster.launchers(node))
    program.finish()


@on_every_engine
def crashed_node_comes_back(cluster: Cluster) -> None:
    victim, survivor = cluster.nodes
    program, _ = disturb(cluster, Machine.crash)
    assert tasks_on(survivor, program.enter()) == workload.ROWS
    cluster.boot(victim)
    recover(program)


@on_spark_only_in_full
def frozen_node_is_thawed_in_a_later_entry(cluster: Cluster) -> None:
    victim, survivor = cluster.nodes
    program, stats = disturb(cluster, Machine.freeze, **IMPATIENT)
    assert tasks_on(survivor, stats) == workload.ROWS, stats
    # The victim now finishes tasks of an entry that is over.
    program.begin_held(survivor)
    victim.thaw()
    workload.lift("hold", survivor)
    program.end()
    recover(program)


@on_spark_only_in_full
def program_ends_while_a_node_is_frozen(cluster: Cluster) -> None:
    victim = cluster.nodes[0]
    program, _ = disturb(cluster, Machine.freeze, **IMPATIENT)
    assert program.status() == 0
    victim.thaw()
    program.finish()


@on_spark_only_in_full
def cut_link_is_restored(cluster: Cluster) -> None:
    victim, survivor = cluster.nodes
    program, stats = disturb(cluster, Machine.cut, **IMPATIENT)
    assert tasks_on(survivor, stats) == workload.ROWS, stats
    victim.reconnect()
    recover(program)


@on_spark_only_in_full
def silent_node_is_given_up_and_taken_back(cluster: Cluster) -> None:
    victim, survivor = cluster.nodes
    program = Program(cluster, **IMPATIENT)
    program.enter_until_on(victim, survivor)

    def connected() -> bool:
        return any(victim.address in remote for _, remote in cluster.host.sockets("established"))

    # The survivor is busy meanwhile, so it cannot hide the silence by running copies.
    with program.in_mid_entry():
        assert connected()
        victim.cut()
        program.wait_for("the host to hang up", lambda: not connected())
        victim.reconnect()
    stats = program.end()
    assert stats["retries"] > 0, stats
    recover(program)


@on_every_engine
def stragglers_tasks_run_elsewhere(cluster: Cluster) -> None:
    straggler, other = cluster.nodes
    program = Program(cluster)
    program.enter_until_on(straggler, other)
    program.begin_held(straggler, other)
    workload.lift("hold", other)
    stats = program.end()
    assert stats["copies"] > 0 and tasks_on(other, stats) == workload.ROWS, stats
    workload.lift("hold", straggler)
    recover(program)


@on_spark_only_in_full
def task_that_finishes_twice_counts_once(cluster: Cluster) -> None:
    row = workload.ROWS - 1
    program = Program(cluster, OMR_RESIDENT="0")
    program.enter_until_on(*cluster.nodes)
    for _ in range(3):
        workload.order(f"hold-{row}", *cluster.nodes)
        program.begin()
        program.wait_for("a copy of the task", lambda: all(row in program.started_rows(node) for node in cluster.nodes))
        workload.lift(f"hold-{row}", *cluster.nodes)
        stats = program.end()
        assert stats["copies"] > 0, stats
    recover(program)


@on_spark_only_in_full
def node_joins_in_mid_entry(cluster: Cluster) -> None:
    # An allocation of Slurm cannot grow, so there the newcomer is a member that was down at first.
    grows = cluster.engine != "slurm"
    first, newcomer = (cluster.nodes, cluster.spare) if grows else (cluster.nodes[:1], cluster.nodes[1])
    if not grows:
        newcomer.crash()
    program = Program(cluster)
    program.enter_until_on(*first)
    program.begin_held(*first)
    if grows:
        cluster.join()
    else:
        cluster.boot(newcomer)
    program.wait_for("several tasks on the new node", lambda: len(program.started_rows(newcomer)) > 8)
    workload.lift("hold", *first)
    stats = program.end()
    assert tasks_on(newcomer, stats) > 0, stats
    program.finish()


@on_spark_only_in_full
def corrupted_blocks_and_results_are_caught(cluster: Cluster) -> None:
    proxy = Proxy()
    # All memory then passes the proxy.
    program = Program(cluster, **proxy.settings, OMR_PEERS="0")
    for flips, direction in enumerate((TO_NODE, TO_HOST), 1):
        program.enter_until_on(*cluster.nodes)
        # So far into an entry, nearly all traffic is memory.
        proxy.flip(direction, after_bytes=100_000)
        stats = program.enter()
        assert proxy.flips == flips, f"too little went {direction}"
        assert stats["retries"] + stats["copies"] > 0, stats
    recover(program)
