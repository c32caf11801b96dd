"""Starts a cluster for benches/places.py, and runs commands on its host: one line of JSON in, one line out."""

import json
import os
import subprocess
import sys

import clusters
import sandbox
from machines import BASE_ENV, Machine, require, wait_for
from sandbox import CHECKOUT, STATE, WORK

sys.path.append(str(CHECKOUT / "benches"))
import launch

IPERF_PORT = 5201
# A warm entry needs both executors, so an application waits for them.
SPARK_DEFAULTS = """\
spark.driver.memory 1g
spark.executor.memory 1g
spark.cores.max 2
spark.scheduler.minRegisteredResourcesRatio 1
spark.ui.enabled false
"""


class Spark(clusters.Spark):
    """The tests' JVMs compile little, which would slow a Java kernel."""

    worker_memory = "1g"

    def configure(self) -> None:
        super().configure()
        (STATE / "spark-conf/spark-defaults.conf").write_text(f"{SPARK_DEFAULTS}spark.master {self.master}\n")


class Mpi(clusters.Mpi):
    """Up to eight nodes, whose links may be limited. iperf3 then listens on the first."""

    def __init__(self, setup: clusters.Setup, nodes: int, megabits: int, is_pinned: bool):
        self._count, self._megabits, self._is_pinned = nodes, megabits, is_pinned
        super().__init__(setup, private_tmp=True)

    def start(self) -> None:
        more = [Machine(f"node{number}") for number in range(4, self._count + 1)]
        self.machines += more
        self.nodes = [*self.nodes, self.spare, *more][: self._count]
        self.hostfile.write_text("".join(f"{node.name}\n" for node in self.nodes))
        super().start()
        if self._megabits:
            require("tc", "iperf3")
            for node in self.nodes:
                self._limit(node)
            self.nodes[0].daemon("iperf3", "iperf3", "--server")
            wait_for("iperf3", lambda: IPERF_PORT in self.nodes[0].ports())

    def boot(self, node: Machine) -> None:
        cores = sorted(os.sched_getaffinity(0))
        if self._is_pinned:
            os.sched_setaffinity(0, [cores[self.nodes.index(node) % len(cores)]])
        super().boot(node)
        os.sched_setaffinity(0, cores)

    def _limit(self, node: Machine) -> None:
        bucket = ["root", "tbf", "rate", f"{self._megabits}mbit", "burst", "256kb", "latency", "10ms"]
        subprocess.run(["tc", "qdisc", "add", "dev", node.name, *bucket], env=BASE_ENV, check=True)
        node.output("tc", "qdisc", "add", "dev", "eth0", *bucket)


def start(engine: str, store: str | None, nodes: int, megabits: int, is_pinned: bool) -> clusters.Cluster:
    sandbox.enter()
    setup = clusters.Setup(engine, store)
    try:
        if engine == Mpi.engine:
            return Mpi(setup, nodes, megabits, is_pinned)
        return {Spark.engine: Spark, clusters.Slurm.engine: clusters.Slurm}[engine](setup, private_tmp=True)
    except AssertionError as error:
        sys.exit(f"The {engine} cluster did not start: {error}\n{clusters.log_tails()}")


def main() -> None:
    cluster = start(**json.loads(sys.argv[1]))
    print("ready", flush=True)
    for line in sys.stdin:
        command, env, watch_memory = json.loads(line)
        try:
            answer = launch.run([*cluster.host.prefix(WORK), *command], {**cluster.client_env, **env}, watch_memory)
            # What one program leaves running must not take the cores from the next.
            cluster.wait_until_idle()
        except (launch.BenchError, AssertionError) as error:
            answer = str(error)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
