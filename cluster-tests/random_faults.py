"""One run under faults that follow from a seed. Timing is not reproducible, but the plan is."""

import random
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import workload
from clusters import ENGINES, Cluster
from machines import Machine, send
from program import IN_STEPS, NOT_STRICT, Program, cluster_timeout
from proxy import PORT, TO_HOST, TO_NODE, Proxy

NODE_TIMEOUT = 6
# A task that is lost four times counts as hopeless, and rightly ends the program.
MOST_FAULTS = 3


def engine_of(seed: int) -> str:
    return list(ENGINES)[seed % len(ENGINES)]


class Faults:
    """Each fault spares the cluster as a whole, so the program can be strict."""

    def __init__(self, cluster: Cluster, proxy: Proxy, dice: random.Random):
        self.cluster, self.proxy, self.dice = cluster, proxy, dice
        self.down: Machine | None = None
        self.joined = False

    def strike(self) -> None:
        faults = [self.kill_worker, self.kill_node_process, self.kill_launcher, self.crash, self.freeze, self.cut]
        faults += [self.corrupt, self.straggle, self.join, self.send_garbage]
        fault, node = self.dice.choice(faults), self.dice.choice(self.cluster.nodes)
        print(f"fault: {fault.__name__} ({node.name})", flush=True)
        fault(node)

    def _outage(self) -> None:
        """Sometimes the node is given up meanwhile, sometimes not."""
        time.sleep(self.dice.uniform(0.2, NODE_TIMEOUT * 1.5))

    def kill_worker(self, node: Machine) -> None:
        send(node.pids("omr-worker"), signal.SIGKILL)

    def kill_node_process(self, node: Machine) -> None:
        send(node.pids("omr-node"), signal.SIGKILL)

    def kill_launcher(self, node: Machine) -> None:
        send(self.cluster.launchers(node), signal.SIGKILL)

    def crash(self, node: Machine) -> None:
        if self.down:
            self.cluster.boot(self.down)
        node.crash()
        self.down = node if self.dice.random() < 0.5 else None
        if not self.down:
            time.sleep(self.dice.uniform(0, 2))
            self.cluster.boot(node)

    def freeze(self, node: Machine) -> None:
        node.freeze()
        self._outage()
        node.thaw()

    def cut(self, node: Machine) -> None:
        node.cut()
        self._outage()
        node.reconnect()

    def corrupt(self, _: Machine) -> None:
        self.proxy.flip(self.dice.choice([TO_NODE, TO_HOST]), self.dice.randrange(1 << 20))

    def straggle(self, node: Machine) -> None:
        workload.order("hold", node)
        time.sleep(self.dice.uniform(0.5, 4))
        workload.lift("hold", node)

    def join(self, _: Machine) -> None:
        if self.down:
            self.cluster.boot(self.down)
            self.down = None
        elif not self.joined and self.cluster.engine != "slurm":
            self.cluster.join()
            self.joined = True

    def send_garbage(self, _: Machine) -> None:
        garbage = self.dice.randbytes(self.dice.randrange(1 << 16))
        with suppress(ConnectionError), socket.create_connection((self.cluster.host.address, PORT)) as connection:
            connection.sendall(garbage)


def run(cluster: Cluster, seed: int) -> dict[str, bool]:
    """Returns what the statistics saw of the faults."""
    dice = random.Random(seed)
    loses_cluster, strikes_at_start = dice.random() < 0.08, dice.random() < 0.15
    pause = dice.choice([0, 0.01, 0.03, 0.06])
    proxy = Proxy()
    settings = {**proxy.settings, "OMR_NODE_TIMEOUT": str(NODE_TIMEOUT)}
    if seed % 2:
        settings |= workload.APPLICATION
    elif seed % 4:
        settings |= IN_STEPS
    if loses_cluster:
        settings |= {**NOT_STRICT, "OMR_CLUSTER_TIMEOUT": cluster_timeout(cluster)}
    program = Program(cluster, **settings)
    if loses_cluster or not strikes_at_start:
        assert program.enter_until_on(*cluster.nodes)["engine"] == cluster.engine

    def disturb() -> None:
        faults = Faults(cluster, proxy, dice)
        for _ in range(dice.randint(1, MOST_FAULTS - loses_cluster)):
            time.sleep(dice.uniform(0, 1.5))
            faults.strike()
        if loses_cluster:
            print("fault: every node crashes", flush=True)
            for node in (*cluster.nodes, cluster.spare):
                node.crash()

    with ThreadPoolExecutor(1) as thread:
        disturbance = thread.submit(disturb)
        while not disturbance.done():
            program.enter(pause)
        disturbance.result()
    # Damage to a node's cache shows only in later entries.
    for _ in range(2):
        program.enter(pause)
    program.finish(fell_back=loses_cluster)
    assert program.stderr().count("[OMR307]") == loses_cluster
    return {field: any(stats.get(field) for stats in program.stats()) for field in ("retries", "copies", "fallback")}
