"""Where programs run: this machine, or the host of a cluster in namespaces."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import launch
from launch import BenchError, Finished

CHECKOUT = Path(__file__).resolve().parents[1]
CORES = 2
COMMON = {"OMP_NUM_THREADS": str(CORES)}
# Other settings, such as OMR_TASKS, reach programs on this machine, so that their effect can be tried.
NOT_INHERITED = {"OMR_ENGINE", "OMR_STRICT", "OMR_PLACEMENT", "OMR_STATS", "OMR_STORE", "OMR_CHECK"}


class Place(Protocol):
    def run(self, command: Sequence[str], env: Mapping[str, str], watch_memory: bool = False) -> Finished: ...


class Here:
    def run(self, command: Sequence[str], env: Mapping[str, str], watch_memory: bool = False) -> Finished:
        inherited = {name: value for name, value in os.environ.items() if name not in NOT_INHERITED}
        return launch.run(command, {**inherited, **COMMON, **env}, watch_memory)


HERE = Here()


class Layout(NamedTuple):
    engine: str
    store: str | None = None
    nodes: int = 2
    megabits: int = 0  # of each node's link; 0 is no limit
    is_pinned: bool = False  # whether each node has only one of the cores


class Cluster:
    def __init__(self, layout: Layout):
        self.layout = layout
        command = [sys.executable, str(CHECKOUT / "cluster-tests/bench_cluster.py"), json.dumps(layout._asdict())]
        self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._answer()

    def _answer(self) -> str:
        assert self._server.stdout
        if not (line := self._server.stdout.readline()):
            raise BenchError(f"the {self.layout.engine} cluster ended with {self._server.wait()}")
        return str(line)

    def run(self, command: Sequence[str], env: Mapping[str, str], watch_memory: bool = False) -> Finished:
        print(json.dumps([command, {**COMMON, **env}, watch_memory]), file=self._server.stdin, flush=True)
        answer = json.loads(self._answer())
        if isinstance(answer, str):
            raise BenchError(answer)
        return Finished(*answer)

    def share(self, program: Path) -> Path:
        """The nodes do not see the checkout, but they do see the folder above the one in which commands run."""
        copy = ["sh", "-c", 'cp "$1" "../$2" && realpath "../$2"', "sh", str(program), program.parent.name]
        return Path(self.run(copy, {}).stdout.strip())

    def close(self) -> None:
        """The sandbox ends with the process that made it, and takes its daemons along."""
        self._server.kill()
        self._server.communicate()
