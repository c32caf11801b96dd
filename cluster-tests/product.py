"""Builds programs with the OpenMR under test, and runs them and `omr` on a cluster's client."""

import json
import re
import subprocess
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

from clusters import Cluster
from machines import LOGS, Machine, wait_for
from sandbox import WORK

BIN = WORK / "bin"
PROGRAMS = Path(__file__).with_name("programs")
PROCESSES = ("omr-hub", "omr-node", "omr-worker", "omr-store", "omr-stager")
ABSENCE = r"(?m)^omr: (.*) \[OMR318\]\n"
_numbers = count(1)


def install(binaries: Path) -> None:
    BIN.symlink_to(binaries)


def build(source: Path, **macros: int) -> Path:
    program = WORK / source.stem
    flags = ["-O2", "-Werror", *(f"-D{name}={value}" for name, value in macros.items())]
    subprocess.run([BIN.resolve() / "omr-cc", *flags, source.name, "-o", program], cwd=source.parent, check=True)
    return program


def data(cluster: Cluster, *arguments: str | Path) -> str:
    return cluster.client.output(BIN / "omr", "data", *arguments, env=cluster.client_env)


def fetch(cluster: Cluster, dataset: str) -> bytes:
    data(cluster, "get", dataset, WORK / "fetched")
    return (WORK / "fetched").read_bytes()


class Run:
    """A running program. Strict unless the settings say otherwise, so an entry that ends has left the host."""

    def __init__(self, cluster: Cluster, program: Path | Sequence, terminal: int | None = None, **settings: str):
        """`program` may be a whole command."""
        self.cluster = cluster
        name = f"program{next(_numbers)}"
        self._stdout = WORK / f"{name}.out"
        self._stderr = LOGS / f"{name}-stderr.log"
        self.stats_file = LOGS / f"{name}-stats.log"
        self.log = LOGS / f"{name}-engine.log"
        env = {**cluster.client_env, "OMR_STRICT": "1", "OMR_STATS": str(self.stats_file), "OMR_LOG": str(self.log)}
        env |= {"OMR_WORKERS": "2", **settings} if cluster.store else settings
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self.process = subprocess.Popen(
                [*cluster.client.prefix(WORK), *([program] if isinstance(program, Path) else program)],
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
        """Without the absent nodes. Whether a node has joined by the end is a matter of timing, unless a test sees to it."""
        return re.sub(ABSENCE, "", self._stderr.read_text(errors="replace"))

    def absences(self) -> list[str]:
        return re.findall(ABSENCE, self._stderr.read_text(errors="replace"))

    def stats(self) -> list[dict]:
        return (
            [json.loads(line) for line in self.stats_file.read_text().splitlines()] if self.stats_file.exists() else []
        )

    def wait_for(self, what: str, probe: Callable):
        """Gives up as soon as the program ends."""

        def while_running():
            status = self.process.poll()
            value = probe()
            assert value or status is None, f"the program ended with status {status} before {what}"
            return value

        return wait_for(what, while_running, seconds=self.cluster.patience)

    def status(self) -> int:
        """Lets the program end."""
        self.process.stdin.close()
        wait_for("the program to end", lambda: self.process.poll() is not None, seconds=self.cluster.patience)
        return self.process.returncode

    def succeed(self) -> str:
        """The program must exit quietly, with every entry on the engine. Returns what it printed."""
        status = self.status()
        assert status == 0, f"the program ended with status {status}"
        assert self.stderr() == "", "the program was not quiet"
        assert self.stats(), "no region ran"
        for stats in self.stats():
            assert (stats["engine"], stats["fallback"]) == (self.cluster.engine, None), stats
            if self.cluster.engine != "processes":
                assert stats["nodes"] and not {"host", "laptop"} & set(node_names(stats)), stats
        return self.stdout()

    def fail_with(self, number: str, *patterns: str) -> None:
        """The program must stop with this one message."""
        status = self.status()
        assert status == 1, f"the program ended with status {status}"
        assert re.findall(r"\[(OMR\d+)\]", self.stderr()) == [number]
        for pattern in patterns:
            assert re.search(pattern, self.stderr()), f"the message lacks {pattern}"


def wait_until_gone(cluster: Cluster, machines: list[Machine] | None = None) -> None:
    """Waits until none of OpenMR's processes is left on these machines, or else on any."""

    def left() -> list[str]:
        watched = machines or cluster.machines
        return [machine.describe(pid) for machine in watched for name in PROCESSES for pid in machine.pids(name)]

    wait_for("OpenMR's processes to end", lambda: not left(), detail=left, seconds=cluster.patience)


def node_names(stats: dict) -> list[str]:
    """The machines that took part in an entry. On Spark the executor follows each name."""
    return [node.split()[0] for node in stats["nodes"]]
