"""The workload as it runs on a cluster's host, one entry at a time."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

import workload
from clusters import Cluster
from machines import LOGS, Machine, wait_for
from sandbox import WORK

PRODUCT = ("omr-hub", "omr-node", "omr-worker")
NOT_STRICT = {"OMR_STRICT": "", "OMR_PLACEMENT": "engine"}
_numbers = count(1)


class WrongResultError(AssertionError):
    """The program printed something else than an undisturbed run."""


def node_names(stats: dict) -> list[str]:
    """The machines that took part in an entry. On Spark the executor follows each name."""
    return [node.split()[0] for node in stats["nodes"]]


def tasks_on(node: Machine, stats: dict) -> int:
    return sum(tasks for name, tasks in zip(node_names(stats), stats["task_counts"], strict=True) if name == node.name)


def cluster_timeout(cluster: Cluster) -> str:
    """A short OMR_CLUSTER_TIMEOUT that still lets the workers start while other clusters load the machine."""
    return "50" if cluster.engine == "spark" else "12"


class Program:
    """Strict unless the settings say otherwise, so an entry that ends has left the host."""

    def __init__(self, cluster: Cluster, terminal: int | None = None, **settings: str):
        self.cluster = cluster
        self.entries = 0
        name = f"program{next(_numbers)}"
        self._stdout = WORK / f"{name}.out"
        self._stderr = LOGS / f"{name}-stderr.log"
        self._stats = LOGS / f"{name}-stats.log"
        self.log = LOGS / f"{name}-engine.log"
        env = {**cluster.env, "OMR_STRICT": "1", "OMR_STATS": str(self._stats), "OMR_LOG": str(self.log), **settings}
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self.process = subprocess.Popen(
                [*cluster.host.prefix(WORK), workload.PROGRAM],
                env={name: value for name, value in env.items() if value},
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=terminal or stderr,
                bufsize=0,
                start_new_session=True,
            )

    def stdout(self) -> str:
        return self._stdout.read_text(errors="replace")

    def stderr(self) -> str:
        return self._stderr.read_text(errors="replace")

    def stats(self) -> list[dict]:
        return [json.loads(line) for line in self._stats.read_text().splitlines()] if self._stats.exists() else []

    def wait_for(self, what: str, probe: Callable):
        """Gives up as soon as the program ends."""

        def while_running():
            status = self.process.poll()
            value = probe()
            assert value or status is None, f"the program ended with status {status} before {what}"
            return value

        return wait_for(what, while_running)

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

    @contextmanager
    def in_mid_entry(self) -> Iterator[None]:
        """Runs the block while both nodes are inside tasks, so that a fault cannot miss. The entry then goes on."""
        self.begin_held(*self.cluster.nodes)
        yield
        workload.lift("hold", *self.cluster.nodes)

    def status(self) -> int:
        """Lets the program end."""
        self.process.stdin.close()
        wait_for("the program to end", lambda: self.process.poll() is not None)
        return self.process.returncode

    def check_output(self, entries: int) -> None:
        expected = workload.expected_output(self.cluster.host, entries)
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
            assert self.stderr() == "", "the program was not quiet"
            for stats in self.stats():
                assert (stats["engine"], stats["fallback"]) == (self.cluster.engine, None), stats
                assert sum(stats["task_counts"]) == stats["tasks"] == workload.ROWS, stats
            assert "host" not in {name for stats in self.stats() for name in node_names(stats)}
        self.wait_until_gone(*self.cluster.machines)

    @staticmethod
    def wait_until_gone(*machines: Machine) -> None:
        def left() -> list[str]:
            return [machine.describe(pid) for machine in machines for name in PRODUCT for pid in machine.pids(name)]

        wait_for("OpenMR's processes to end", lambda: not left(), detail=left)
