"""A time loop's data stays on the nodes, they serve each other, and what a lost one held is computed again."""

import re
import signal

import product
import workload
from clusters import Cluster
from machines import BASE_ENV, ip, send, wait_for
from product import PROGRAMS, Run, node_names
from program import IN_STEPS, Program, tasks_on
from proxy import TO_HOST, TO_NODE, Proxy
from registry import on

GRID_BYTES = 512 * 1024 * 8
TABLE_BYTES = 4 * GRID_BYTES
IMPATIENT = {"OMR_NODE_TIMEOUT": "4", "OMR_CHECKPOINT": "1000"}


class TimeLoop(Run):
    def __init__(self, cluster: Cluster, **settings: str):
        self.path = product.build(PROGRAMS / "steps.c")
        self.lines: list[int] = []
        super().__init__(cluster, self.path, **settings)

    def ask(self, steps: int) -> list[dict]:
        """Returns the statistics of the entries."""
        before = len(self.stats())
        self.lines.append(steps)
        self.process.stdin.write(b"%d\n" % steps)
        self.wait_for("the steps", lambda: self.stdout().count("sum") == len(self.lines))
        return self.stats()[before:]

    def settle_on(self, count: int) -> dict:
        """Returns a warm step on so many nodes. On a busy machine, some steps move data to even out the load."""

        def warm_step():
            last = self.ask(10)[-6:]
            is_settled = all(step["resident"] and len(set(node_names(step))) == count for step in last)
            return is_settled and min(last, key=lambda step: step["bytes_out"] + step["bytes_between_nodes"])

        return wait_for(f"data to stay on {count} nodes", warm_step)

    def replayed(self) -> int:
        return sum(step["replayed_entries"] for step in self.stats())

    def finish(self) -> None:
        self.ask(0)
        assert self.status() == 0
        command = f"echo {' '.join(map(str, self.lines))} | {self.path}"
        assert self.stdout() == self.cluster.client.output("sh", "-c", command, env={**BASE_ENV, "OMR_ENGINE": "off"})
        product.wait_until_gone(self.cluster)


@on("slurm", "spark", full=["mpi", "ssh"])
def edges_go_straight_to_the_neighbour(cluster: Cluster) -> None:
    loop = TimeLoop(cluster, **IMPATIENT)
    step = loop.settle_on(2)
    assert 0 < step["bytes_between_nodes"] < GRID_BYTES / 8 and step["bytes_out"] < GRID_BYTES / 8, step
    send(cluster.nodes[0].pids("omr-worker"), signal.SIGKILL)
    loop.settle_on(2)
    assert loop.replayed() > 0
    loop.finish()
    loop.succeed()


@on("mpi")
def a_shared_table_leaves_the_host_once(cluster: Cluster) -> None:
    loop = TimeLoop(cluster, OMR_RESIDENT="0")
    wait_for("both nodes", lambda: len(loop.ask(2)[0]["nodes"]) == 2)
    (entry,) = loop.ask(-1)
    assert entry["bytes_in"] < 1.25 * TABLE_BYTES < entry["bytes_in"] + entry["bytes_between_nodes"], entry
    loop.finish()


@on("mpi")
def the_host_relays_where_nodes_cannot_connect(cluster: Cluster) -> None:
    ip("route add prohibit 10.77.0.12/32", prefix=cluster.nodes[0].prefix())
    ip("route add prohibit 10.77.0.11/32", prefix=cluster.nodes[1].prefix())
    for settings, has_port in (({}, True), ({"OMR_PEERS": "0"}, False)):
        loop = TimeLoop(cluster, **settings)
        step = loop.settle_on(2)
        assert step["bytes_between_nodes"] == 0 and step["bytes_out"] < GRID_BYTES / 4, step
        assert all(bool(node.sockets("listening")) == has_port for node in cluster.nodes)
        loop.finish()


@on("ssh", full=["slurm"])
def a_cut_off_owner_is_made_good_while_the_host_fetches(cluster: Cluster) -> None:
    loop = TimeLoop(cluster, **IMPATIENT)
    loop.settle_on(2)
    cluster.nodes[1].cut()
    loop.ask(0)
    loop.settle_on(1)
    assert loop.replayed() > 0
    cluster.nodes[1].reconnect()
    loop.settle_on(2)
    loop.finish()


@on("ssh")
def a_node_that_joins_takes_a_share(cluster: Cluster) -> None:
    loop = TimeLoop(cluster)
    loop.settle_on(2)
    cluster.join()
    loop.settle_on(3)
    assert loop.replayed() == 0
    loop.finish()


@on("ssh", full=["slurm"])
def the_host_replays_when_the_whole_cluster_is_lost(cluster: Cluster) -> None:
    loop = TimeLoop(cluster, **IMPATIENT, OMR_STRICT="", OMR_PLACEMENT="engine", OMR_CLUSTER_TIMEOUT="12")
    loop.settle_on(2)
    for node in cluster.nodes:
        node.crash()
    assert loop.ask(3)[0]["replayed_entries"] > 0
    loop.finish()


@on("mpi", full=["spark"])
def a_step_shows_its_progress_and_gives_up_a_stuck_node(cluster: Cluster) -> None:
    stuck, other = cluster.nodes
    program = Program(cluster, **IN_STEPS, OMR_PROGRESS="1")
    wait_for("a step on both nodes", lambda: program.enter_until_on(stuck, other)["resident"])
    with program.in_mid_entry():
        program.wait_for("progress", lambda: re.search(r"workload.c:\d+: 0/48 tasks, 2 nodes", program.stderr()))
    assert program.end()["resident"]
    workload.order("hold", stuck)
    stats = program.enter()
    assert not stats["resident"] and tasks_on(other, stats) == workload.ROWS, stats
    workload.lift("hold", stuck)
    assert program.status() == 0
    program.check_output(program.entries)


@on("spark")
def an_executor_that_replaces_a_lost_one_takes_a_share(cluster: Cluster) -> None:
    loop = TimeLoop(cluster, **IMPATIENT)
    loop.settle_on(2)
    cluster.nodes[0].crash()
    loop.settle_on(1)
    cluster.boot(cluster.nodes[0])
    replayed = loop.replayed()
    loop.settle_on(2)
    assert loop.replayed() == replayed > 0
    loop.finish()


@on("ssh", full=["slurm"])
def corrupted_steps_are_replayed(cluster: Cluster) -> None:
    proxy = Proxy()
    loop = TimeLoop(cluster, **IMPATIENT, **proxy.settings, OMR_PEERS="0")
    for flips, direction in enumerate((TO_NODE, TO_HOST), 1):
        loop.settle_on(2)
        before = loop.replayed()
        proxy.flip(direction, after_bytes=100_000)
        wait_for("a replay", lambda before=before: loop.ask(10) and loop.replayed() > before)
        assert proxy.flips == flips
    loop.finish()
