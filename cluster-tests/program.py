"""The workload as it runs on a cluster's client, one entry at a time."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import workload
from clusters import Cluster
from machines import Machine, wait_for
from product import Run, node_names, wait_until_gone

NOT_STRICT = {"OMR_STRICT": "", "OMR_PLACEMENT": "engine"}
REACHABLE = {"OMR_STAGE": "reachable"}
IN_STEPS = {"OMR_RESIDENT": "always"}
# By default, timing decides from which entry data stays on the nodes. So the tests run once without, and once with `run.py test --steps`.
RESIDENT = os.environ.get("TEST_RESIDENT", "0")


class WrongResultError(AssertionError):
    """The program printed something else than an undisturbed run."""


def tasks_on(node: Machine, stats: dict) -> int:
    return sum(tasks for name, tasks in zip(node_names(stats), stats["task_counts"], strict=True) if name == node.name)


def cluster_timeout(cluster: Cluster) -> str:
    """A short OMR_CLUSTER_TIMEOUT that still lets the workers start while other clusters load the machine."""
    return str(max(50 if cluster.engine == "spark" else 12, cluster.job_start_limit))


class Program(Run):
    def __init__(self, cluster: Cluster, terminal: int | None = None, command: Sequence = (), **settings: str):
        super().__init__(cluster, command or workload.PROGRAM, terminal, **{"OMR_RESIDENT": RESIDENT, **settings})
        self.entries = 0
        self.is_application = workload.APPLICATION.items() <= settings.items()

    def begin(self, pause: float = 0.02) -> None:
        """Starts an entry whose iterations sleep for so many seconds."""
        self.process.stdin.write(b"%d\n" % (pause * 1e6))
        self.entries += 1

    def end(self) -> dict:
        """Waits for the current entry, and returns its statistics."""
        self.wait_for(f"the end of entry {self.entries - 1}", lambda: f"entry {self.entries - 1}:" in self.stdout())
        return self.stats()[self.entries - 1]

    def enter(self, pause: float = 0.02) -> dict:
        self.begin(pause)
        return self.end()

    def enter_until_on(self, *nodes: Machine) -> dict:
        """Repeats entries until all of these nodes have tasks accepted in one."""

        def shared_entry():
            stats = self.enter()
            return all(tasks_on(node, stats) for node in nodes) and stats

        return wait_for(f"an entry on {' and '.join(node.name for node in nodes)}", shared_entry)

    def started_rows(self, *nodes: Machine) -> list[int]:
        return [row for node in nodes for row in workload.started_rows(node, self.entries - 1)]

    def begin_held(self, *nodes: Machine) -> None:
        """Starts an entry, and returns when each of these nodes waits in the middle of a task."""
        workload.order("hold", *nodes)
        self.begin()
        for node in nodes:
            self.wait_for(f"a task on {node.name}", lambda node=node: self.started_rows(node))

    def begin_held_anywhere(self) -> Machine:
        """For engines that may put all tasks on one node. Returns a node that waits in the middle of a task."""
        nodes = self.cluster.nodes
        workload.order("hold", *nodes)
        self.begin()
        return self.wait_for("a task", lambda: next((node for node in nodes if self.started_rows(node)), None))

    @contextmanager
    def in_mid_entry(self) -> Iterator[None]:
        """Runs the block while both nodes are inside tasks, so that a fault cannot miss. The entry then goes on."""
        self.begin_held(*self.cluster.nodes)
        yield
        workload.lift("hold", *self.cluster.nodes)

    def check_output(self, entries: int) -> None:
        expected = workload.expected_output(self.cluster.client, entries, self.is_application)
        if self.stdout() != expected:
            pairs = zip(self.stdout().splitlines(), expected.splitlines(), strict=False)
            first = next((f"{got!r} for {right!r}" for got, right in pairs if got != right), "another length")
            raise WrongResultError(f"the output differs from an undisturbed run: {first}")

    def finish(self, fell_back: bool = False) -> None:
        """The program must exit cleanly with the bits of an undisturbed run, and take its processes with it."""
        status = self.status()
        assert status == 0, f"the program ended with status {status}"
        self.check_output(self.entries)
        assert len(self.stats()) == self.entries
        if not fell_back:
            self.succeed()
            for stats in self.stats():
                assert sum(stats["task_counts"]) == stats["tasks"] == workload.ROWS, stats
        wait_until_gone(self.cluster)
