"""The ways to run a workload. Each builds its program, and returns a function that runs it once."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypedDict

import build
from bench import SCRATCH, STORE, Bench, empty_store
from catalogue import Workload
from launch import BenchError, Finished
from places import CORES, HERE, Place

CLUSTER_ENGINES = ("spark", "slurm", "mpi")
# Shared memory, which is MPI's fastest transport. Ranks are no more bound to cores than any rival's threads.
MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--host", f"localhost:{CORES}", "-n", str(CORES), "--bind-to", "none"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"),
]


class Entry(TypedDict):
    """A line of OMR_STATS."""

    engine: str
    nodes: list[str]
    bytes_in: int
    bytes_out: int
    bytes_between_nodes: int
    seconds: float
    fallback: str | None


@dataclass(frozen=True)
class Sample:
    seconds: float  # of the measured part
    run: Finished
    checksum: int | None = None
    real: float | None = None
    entries: list[Entry] = field(default_factory=list)

    @staticmethod
    def printed(run: Finished) -> "Sample":
        """See workloads/timing.h."""
        seconds, checksum, *real = run.stdout.splitlines()[-1].split()
        return Sample(float(seconds), run, int(checksum, 16), float(real[0]) if real else None)

    def placement(self) -> str:
        """How many entries ran on each engine."""
        placed = Counter(entry["engine"] for entry in self.entries)
        return ", ".join(f"{count:,} on {engine}" for engine, count in placed.items())


Rival = Callable[[], Sample]


def plain(command: Sequence[object], place: Place = HERE, watch_memory: bool = False, **env: str) -> Rival:
    return lambda: Sample.printed(place.run([str(word) for word in command], env, watch_memory))


def native(bench: Bench, workload: Workload, compiler: str = build.CLANG) -> Rival:
    return plain([build.openmp(bench, workload, compiler, build.NATIVE)])


def natives(bench: Bench, workload: Workload) -> dict[str, Rival]:
    return {"clang": native(bench, workload), "gcc": native(bench, workload, build.GCC)}


def target(bench: Bench, workload: Workload) -> Rival:
    return plain([build.target(bench, workload)], OMP_TARGET_OFFLOAD="mandatory")


def mpis(bench: Bench, workload: Workload, splits: Sequence[str] = ()) -> dict[str, Rival]:
    """From both compilers. Without `splits`, in each way that balances the load."""
    splits = splits or (("queue", "cyclic") if workload.source == "alignment.c" else ("blocks",))
    return {
        f"MPI ({name}, {split})": plain([*MPIRUN, build.mpi(bench, workload.defining(split.upper()), compiler)])
        for name, compiler in (("clang", build.CLANG), ("gcc", build.GCC))
        for split in splits
    }


def java(bench: Bench, workload: Workload, cluster: Place) -> Rival:
    job = [workload.source.removesuffix(".c"), workload.size(bench), workload.warm_ups]
    return plain(["spark-submit", "--class", "Jobs", build.spark_jobs(), *job], cluster)


def check_entries(entries: Sequence[Entry], engine: str, strict: bool, nodes: int) -> None:
    if not entries:
        raise BenchError(f"no region ran on {engine}")
    for entry in entries:
        elsewhere = entry["engine"] != engine or (engine in CLUSTER_ENGINES and "host" in _machines(entry))
        if entry["fallback"] or entry["engine"] == "off" or (strict and elsewhere):
            raise BenchError(f"an entry did not run on {engine}: {entry}")
    if nodes and len(_machines(entries[-1])) != nodes:
        raise BenchError(f"the last entry did not run on {nodes} nodes: {entries[-1]}")


def _machines(entry: Entry) -> set[str]:
    """On Spark the executor follows each name."""
    return {node.split()[0] for node in entry["nodes"]}


@dataclass
class OpenMr:
    """`nodes`, if given, must all take part in the last entry."""

    bench: Bench
    workload: Workload
    engine: str
    place: Place = HERE
    strict: bool = True
    nodes: int = 0
    watch_memory: bool = False
    keep_store: bool = False
    settings: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._program = build.openmr(self.bench, self.workload)
        self._entries: list[Entry] = []

    def __call__(self) -> Sample:
        if not self.workload.many_entries:
            return self._run_with_statistics()
        # An untimed run shows where the entries go. In the timed ones, OMR_STRICT stops any fallback.
        self._entries = self._entries or self._run_with_statistics().entries
        return replace(self._run(), entries=self._entries)

    def _run_with_statistics(self) -> Sample:
        file = SCRATCH / "stats.jsonl"
        file.write_text("")
        sample = self._run(OMR_STATS=str(file))
        entries = [json.loads(line) for line in file.read_text().splitlines()]
        check_entries(entries, self.engine, self.strict, self.nodes)
        return replace(sample, entries=entries)

    def _run(self, **more: str) -> Sample:
        env = {"OMR_ENGINE": self.engine, **({"OMR_STRICT": "1"} if self.strict else {}), **self.settings, **more}
        if self.strict and not self.workload.stays:
            env["OMR_RESIDENT"] = "0"
        if self.place is HERE:
            env["OMR_STORE"] = str(STORE)
        if not self.keep_store:
            empty_store()
        return Sample.printed(self.place.run([str(self._program)], env, self.watch_memory))
