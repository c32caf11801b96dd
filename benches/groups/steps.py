"""Time loops, whose data stays on the workers, against MPI written by hand."""

import statistics
from dataclasses import replace
from functools import partial

import build
import catalogue
import rivals
from bench import Bench, Group
from catalogue import Workload
from places import CORES, Layout
from race import race
from rivals import Entry, OpenMr
from rows import TIME, Row, at_least, at_most, duration, mebibytes, ratios

LINKS = Layout("mpi", nodes=CORES, megabits=1000, is_pinned=True)
# Slow enough that two cores can fill eight of them, with TLS at both ends.
EIGHT_LINKS = Layout("mpi", nodes=8, megabits=100, is_pinned=True)
MPIRUN_ON_NODES = [
    *("mpirun", "--host", "node1,node2", "--bind-to", "none"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "eth0"),
]
KIB = 1 << 10


def time_loop(source: str, size: int, quick_size: int, contract: str = "fast") -> Workload:
    return Workload(source, size, quick_size, repeat=120, warm_ups=60, many_entries=True, contract=contract, stays=True)


LOOPS = {
    "wave": time_loop("wave.c", 6000, 1000, "off"),
    "heat": time_loop("heat.c", 320, 100, "off"),
    "gradients": time_loop("gradients.c", 1500, 400),
    "kmeans": time_loop("kmeans.c", 400_000, 50_000),
    "orbits": time_loop("orbits.c", 3000, 500),
}


def on_processes(name: str, bench: Bench) -> list[Row]:
    workload = LOOPS[name]
    peers = rivals.mpis(bench, workload)
    samples = race(bench, workload, {"processes": OpenMr(bench, workload, "processes"), **peers})
    return [samples.speed(f"{name}, on `processes`", "processes", peers, at_least(0.8))]


def over_links(name: str, bench: Bench) -> list[Row]:
    workload, cluster = LOOPS[name].defining("PAUSE=1"), bench.cluster(LINKS)
    programs = {compiler: cluster.share(build.mpi(bench, workload, compiler)) for compiler in (build.CLANG, build.GCC)}
    peers = {f"MPI ({name})": rivals.plain([*MPIRUN_ON_NODES, program], cluster) for name, program in programs.items()}
    samples = race(bench, workload, {"mpi": OpenMr(bench, workload, "mpi", cluster, nodes=CORES), **peers})
    return [samples.speed(f"{name}, over 1 Gbit/s", "mpi", peers, at_least(0.75))]


def through_host(entry: Entry) -> int:
    return entry["bytes_in"] + entry["bytes_out"]


def traffic(bench: Bench) -> list[Row]:
    rows = []
    for name, dimensions in (("wave", 2), ("heat", 3)):
        workload = LOOPS[name]
        steps = OpenMr(bench, workload, "processes")().entries[-workload.repeats(bench) :]
        written = 4 * workload.size(bench) ** dimensions
        # Each of the two ranks sends one layer.
        allowed = 2 * (2 * written / workload.size(bench) + 128 * KIB)
        home = statistics.mean(map(through_host, steps))
        between = statistics.mean(step["bytes_between_nodes"] for step in steps)
        rows += [
            Row(f"{name}: through the host", [100 * home / written], "%", at_most(2), f"{home / KIB:.1f} KiB a step"),
            Row(
                f"{name}: between the workers",
                [between / allowed],
                "times what is allowed",
                at_most(1),
                f"{between / KIB:.0f} KiB a step",
            ),
        ]
    return rows


def unchanged(bench: Bench) -> list[Row]:
    workload = Workload("idle_table.c", 1 << 27, 1 << 21, repeat=200, warm_ups=4, stays=True)
    samples = race(bench, workload, {"processes": OpenMr(bench, workload, "processes")})["processes"]
    entries = [sample.entries[-workload.repeats(bench) :] for sample in samples]
    times = [1e3 * statistics.mean(entry["seconds"] for entry in own) for own in entries]
    sizes = [statistics.mean(map(through_host, own)) / KIB for own in entries]
    what = f"an entry with {mebibytes([8 * workload.size(bench)])} held and unchanged"
    return [Row(f"{what}: time", times, "ms", at_most(1), ""), Row(f"{what}: bytes", sizes, "KiB", at_most(32), "")]


def checkpoints(bench: Bench) -> list[Row]:
    workload = replace(LOOPS["wave"], repeat=3000, many_entries=False)
    choices = {"with": {}, "without": {"OMR_CHECKPOINT": "100000"}}
    samples = race(bench, workload, {n: OpenMr(bench, workload, "processes", settings=s) for n, s in choices.items()})
    times = [samples.times(name) for name in choices]
    detail = f"{duration(times[0])}, and {duration(times[1])} without"
    return [Row("wave, with checkpoints", ratios(*times), TIME, at_most(1.05), detail)]


def table(bench: Bench) -> list[Row]:
    workload = replace(catalogue.empty_mapper(32), source="shared_table.c").defining("PAUSE=4")
    workload, cluster = replace(workload, warm_ups=2), bench.cluster(EIGHT_LINKS)
    own = {
        str(count): OpenMr(bench, workload, "mpi", cluster, nodes=count, settings={"OMR_WORKERS": str(count)})
        for count in (1, 8)
    }
    samples, size = race(bench, workload, own), 8 * workload.size(bench)
    copies = [sample.entries[-1]["bytes_in"] / size for sample in samples["8"]]
    times = [samples.times(count) for count in "81"]
    detail = f"{duration(times[0])}, and {duration(times[1])} on one node"
    return [
        Row("a table that 8 nodes read: sent by the host", copies, "copies", at_most(1.25), mebibytes([size])),
        Row("a table that 8 nodes read: time", ratios(*times), TIME, at_most(1.5), detail),
    ]


GROUP = Group(
    "Time loops",
    "Warm steps, against the faster of two compilers' MPI with one rank for each core. MPI's ranks hold their own data "
    "throughout. `processes` is held against MPI's shared memory, and two nodes against its TCP over the same links. "
    f"The table's nodes each have a link of {EIGHT_LINKS.megabits} Mbit/s. That case can fail its own check: the "
    "first node to have the table may copy the others' tasks, and finish them first.",
    {
        **{name: partial(on_processes, name) for name in LOOPS},
        "traffic": traffic,
        "unchanged": unchanged,
        "checkpoints": checkpoints,
        **{f"{name}-links": partial(over_links, name) for name in LOOPS},
        "table": table,
    },
    frozenset({"checkpoints"}),
)
